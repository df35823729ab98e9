import { execFile } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { startProgram } from "../support/cli.js";
import { createTempDirectory, root } from "../support/database.js";
import { listPrograms } from "../support/markdown.js";

const INSTALL_MS = 420_000;

/** As in a user's shell: nothing from this test run, or from the `npm test` around it. */
const env = Object.fromEntries(
  Object.keys(process.env).map((name) => [
    name,
    /^(npm_(?!config_)|npm_config_local_prefix|TSX_|NODE_ENV|NODE_PATH|DATABASE_URL|GIT_(DIR|INDEX))/.test(name)
      ? undefined
      : process.env[name],
  ]),
);

async function run(cwd: string, program: string, ...args: string[]) {
  return (await promisify(execFile)(program, args, { cwd, env })).stdout;
}

/** A repository of the files as they are now, committed or not. */
async function snapshot() {
  const folder = createTempDirectory();
  const files = await run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0")) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(folder, file));
  }
  await run(folder, "git", "init");
  await run(folder, "git", "add", ".");
  await run(folder, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Snapshot");
  return folder;
}

const sources = {
  async "npm pack"() {
    const folder = await snapshot();
    const [{ filename }] = JSON.parse(await run(folder, "npm", "pack", "--json"));
    return join(folder, filename);
  },
  "a git URL": async () => `git+${pathToFileURL(await snapshot())}`,
};

const CONFIG = `
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { defineAction, gated } from "countersign";
import type { ServiceOptions } from "countersign/server";
import { z } from "zod";

const ping = defineAction({ name: "ping", description: "Ping", tier: "send", schema: z.object({}), execute: () => "pong" });
const graph = new StateGraph(Annotation.Root({ end: Annotation<unknown> }))
  .addNode("ping", gated(ping, { args: () => ({}), update: (end) => ({ end }) }))
  .addEdge(START, "ping")
  .compile();

export default { graphs: { graph } } satisfies ServiceOptions;
`;

describe.for(Object.entries(sources))("installed from %s", ([sourceName, source]) => {
  let app: string;
  const node = (code: string, ...flags: string[]) => run(app, "node", ...flags, "--input-type=module", "--eval", code);

  beforeAll(async () => {
    app = createTempDirectory();
    writeFileSync(join(app, "package.json"), '{ "type": "module" }');
    await run(app, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", await source());
  }, INSTALL_MS);

  test("runs the README's first example", { timeout: 120_000 }, async () => {
    writeFileSync(join(app, "example.ts"), listPrograms("README.md")[0]!.code);
    expect(await run(app, "node", "example.ts")).not.toBe("");
  });

  test("serves a TypeScript configuration, and approves a call, with its command", { timeout: 120_000 }, async () => {
    writeFileSync(join(app, "countersign.config.ts"), CONFIG);
    const bin = join(app, "node_modules/.bin/countersign");
    expect(await run(app, bin, "--version")).toBe(`${manifest.version}\n`);
    const bot = (await run(app, bin, "keys", "create", "bot", "--role", "agent")).trim();
    const ada = (await run(app, bin, "keys", "create", "ada", "--role", "reviewer")).trim();

    const server = startProgram(bin, ["serve", "--port", "0"], { cwd: app, env });
    await expect.poll(() => server.output.stdout, { timeout: 60_000 }).toContain("Listening on");
    const url = /Listening on (\S+)/.exec(server.output.stdout)![1]!;
    const headers = { authorization: `Bearer ${bot}`, "content-type": "application/json" };
    await fetch(`${url}/v1/threads`, { method: "POST", headers, body: '{ "graph": "graph", "input": {}, "id": "t" }' });
    const thread = async () => (await fetch(`${url}/v1/threads/t?wait=30`, { headers })).json();
    await run(app, bin, "requests", "approve", (await thread()).requests[0].id, "--yes", "--url", url, "--key", ada);
    expect(await thread()).toMatchObject({ status: "done", values: { end: { result: "pong" } } });
    server.child.kill("SIGTERM");
    expect((await server.ended).code).toBe(0);
  });

  test("loads no server code for `countersign`", async () => {
    const hooks = `import { writeSync } from "node:fs";
      export const load = (url, context, next) => (writeSync(1, url + "\\n"), next(url, context));`;
    writeFileSync(join(app, "hooks.js"), hooks);
    const loaded = await node(`(await import("node:module")).register("./hooks.js", import.meta.url);
      await import("countersign");`);
    expect(loaded).toContain("countersign/dist/graphs/index.js");
    expect(loaded).not.toMatch(/countersign\/dist\/server|node_modules\/(pg|hono|@hono|@electric-sql|nodemailer)\//);
  });

  test("imports the service and the actions with no optional peer", async () => {
    const optional = Object.keys(manifest.peerDependenciesMeta);
    expect(optional.filter((name) => existsSync(join(app, "node_modules", name)))).toEqual([]);
    const kinds = await node(`import { sendEmail } from "countersign/actions";
      import { createService } from "countersign/server";
      console.log(typeof sendEmail, typeof createService);`);
    expect(kinds).toBe("function function\n");
  });

  test("holds every file that it exports, and no source or tests", () => {
    const installed = join(app, "node_modules/countersign");
    const exported = Object.values(manifest.exports).flatMap((to) => (typeof to === "string" ? to : Object.values(to)));
    expect(exported.filter((file) => !existsSync(join(installed, file)))).toEqual([]);
    expect(readdirSync(installed).filter((name) => ["server", "test", "scripts"].includes(name))).toEqual([]);
  });

  // These come last, because they add optional peers to the installation.
  if (sourceName !== "npm pack") return;
  describe("the examples", () => {
    beforeAll(async () => {
      const peers = (["langchain", "deepagents"] as const).map((name) => `${name}@${manifest.devDependencies[name]}`);
      await run(app, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", ...peers);
      cpSync(join(root, "examples"), app, { recursive: true });
    }, INSTALL_MS);

    test.for([
      ["agent.ts", /Approving send_reply\nSent: Your order ships on Monday.\ndone\n/],
      ["deep-agent.ts", /-timeout = 10.*\+timeout = 30.*\nretries = 3\ntimeout = 30\n/s],
      ["workflow.ts", /Paid 900 cents\nApproving 250000 cents\nPaid 250000 cents\n/],
    ] as const)("%s runs", { timeout: 120_000 }, async ([file, expected]) => {
      expect(await run(app, "node", file)).toMatch(expected);
    });
  });
});

test("the lock file names no registry", () => {
  expect(readFileSync(join(root, "package-lock.json"), "utf8")).not.toContain('"resolved"');
});
