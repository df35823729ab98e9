// A real n8n on a database of its own, with our package installed as a user would install it.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { vi } from "vitest";
import { createTempDirectory, generateSchemaName, postgresUrl, root } from "../../support/database.js";
import { serveFetch } from "./support.js";

const run = promisify(execFile);

/** Where n8n is installed. It takes 2.3 GB, so it is kept between runs. */
export const N8N = process.env.N8N_INSTALL ?? join(root, "node_modules/.cache/countersign/n8n");
const BIN = join(N8N, "node_modules/n8n/bin/n8n");

async function install() {
  if (existsSync(join(N8N, "node_modules/.package-lock.json"))) return;
  mkdirSync(N8N, { recursive: true });
  // It would fetch xlsx from its vendor's site.
  const manifest = { private: true, dependencies: { n8n: "2.41.1" }, overrides: { xlsx: "0.18.5" } };
  writeFileSync(join(N8N, "package.json"), JSON.stringify(manifest));
  await run("npm", ["install", "--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--silent"], { cwd: N8N });
  // The AI Agent node loads this native module, which is not built here, for a kind of agent that we do not use.
  writeFileSync(join(N8N, "node_modules/sqlite3/lib/sqlite3.js"), "");
}

async function installNodePackage(home) {
  const [built, nodes] = [createTempDirectory(), join(home, ".n8n/nodes")];
  await run(process.execPath, [join(root, "server/client/n8n/build.js"), built]);
  const { stdout } = await run("npm", ["pack", "--silent"], { cwd: built });
  mkdirSync(nodes, { recursive: true });
  await run("npm", ["install", "--prefix", nodes, "--offline", join(built, stdout.trim())]);
}

async function allocatePort() {
  const { port, close } = await serveFetch(() => new Response());
  await close();
  return port;
}

export async function prepareN8n() {
  if (!postgresUrl) throw new Error("n8n needs Postgres here: install it, or set COUNTERSIGN_TEST_DATABASE_URL.");
  const [home, port, database, address] = [
    createTempDirectory(),
    await allocatePort(),
    generateSchemaName(),
    new URL(postgresUrl),
  ];
  await Promise.all([install(), installNodePackage(home)]);
  const admin = new pg.Pool({ connectionString: postgresUrl });
  await admin.query(`create database ${database}`);
  address.pathname = database;
  const db = new pg.Pool({ connectionString: address.href });
  const url = `http://127.0.0.1:${port}`;
  const disabledFeatures = [
    "DIAGNOSTICS",
    "VERSION_NOTIFICATIONS",
    "TEMPLATES",
    "DYNAMIC_BANNERS",
    "VERIFIED_PACKAGES",
  ];
  const env = {
    ...Object.fromEntries(disabledFeatures.map((name) => [`N8N_${name}_ENABLED`, "false"])),
    ...{ PATH: process.env.PATH, HOME: home, N8N_USER_FOLDER: home, N8N_LICENSE_AUTO_RENEW_ENABLED: "false" },
    ...{
      N8N_LISTEN_ADDRESS: "127.0.0.1",
      N8N_PORT: port,
      WEBHOOK_URL: url,
      N8N_RUNNERS_BROKER_PORT: await allocatePort(),
    },
    ...{ DB_TYPE: "postgresdb", DB_POSTGRESDB_HOST: address.hostname, DB_POSTGRESDB_PORT: address.port || 5432 },
    ...{ DB_POSTGRESDB_DATABASE: database, DB_POSTGRESDB_USER: decodeURIComponent(address.username) },
    // It would call its vendor.
    N8N_DISABLED_MODULES: "mcp-registry",
    DB_POSTGRESDB_PASSWORD: decodeURIComponent(address.password),
  };
  const runCommand = (...args) => run(process.execPath, [BIN, ...args], { env });
  const { parse } = createRequire(BIN)("flatted");
  let child;
  let log = "";

  async function stop() {
    if (child?.exitCode === null && child.kill()) await once(child, "exit");
  }

  return {
    url,
    stop,
    async import(kind, items) {
      const file = join(home, `${kind}.json`);
      writeFileSync(file, JSON.stringify(items));
      await runCommand(`import:${kind}`, `--input=${file}`);
      if (kind === "workflow") for (const { id } of items) await runCommand("publish:workflow", `--id=${id}`);
    },
    async start() {
      log = "";
      child = spawn(process.execPath, [BIN, "start"], { env });
      for (const stream of [child.stdout, child.stderr]) {
        stream.on("data", (text) => {
          log += text;
        });
      }
      await vi.waitUntil(() => log.includes("Editor is now accessible") || child.exitCode !== null, 300_000);
      if (child.exitCode !== null) throw new Error(log);
    },
    /** Starts a workflow by its webhook. Returns a function that reads the execution, with each node's last output. */
    async trigger(path, body) {
      const getLatestExecutionId = async () =>
        (await db.query("select max(id) as id from execution_entity")).rows[0].id;
      const before = await getLatestExecutionId();
      const headers = { "content-type": "application/json" };
      // n8n reports that it is ready before it has registered its webhooks.
      const response = await vi.waitUntil(async () => {
        const attempt = await fetch(`${url}/webhook/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
        return attempt.status !== 404 && attempt;
      }, 60_000);
      if (!response.ok) throw new Error(`${await response.text()}\n${log}`);
      const id = await vi.waitUntil(
        async () => (await getLatestExecutionId()) !== before && getLatestExecutionId(),
        60_000,
      );
      return async () => {
        const sql = 'select status, data from execution_entity join execution_data on "executionId" = id where id = $1';
        const [{ status, data }] = (await db.query(sql, [id])).rows;
        const { resultData, resumeToken } = parse(data);
        const { runData, lastNodeExecuted: at, error } = resultData;
        const items = (runs) =>
          (runs.at(-1)?.data?.main ?? []).flatMap((output) => output ?? []).map(({ json }) => json);
        const outputs = Object.fromEntries(Object.entries(runData).map(([node, runs]) => [node, items(runs)]));
        return { id, status, at, error: error?.message, outputs, resumeToken };
      };
    },
    async remove() {
      await Promise.all([stop(), db.end()]);
      await admin.query(`drop database ${database} with (force)`);
      await admin.end();
    },
  };
}
