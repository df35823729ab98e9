// What `npm start` and `npm test` do first. It must run on a fresh clone, so it imports only from Node.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const STAMP = "dist/.built-from";
const readJson = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined);

/** Standard output is left clean for `npm pack --json`. */
async function run(command, args, options) {
  const [code] = await once(spawn(command, args, { stdio: ["ignore", 2, 2], ...options }), "exit");
  if (code !== 0) process.exit(code ?? 1);
}

/** Installs the dependencies, unless each is there at its locked version. */
export async function install() {
  const { packages } = readJson("package-lock.json");
  const folders = Object.keys({ ...packages[""].dependencies, ...packages[""].devDependencies }).map(
    (name) => `node_modules/${name}`,
  );
  const finished = existsSync("node_modules/.package-lock.json");
  if (finished && folders.every((at) => readJson(`${at}/package.json`)?.version === packages[at].version)) return;
  console.error("Installing dependencies…");
  await run("npm install --no-save --include=dev --ignore-scripts --no-audit --no-fund", [], { shell: true });
}

/** Builds `dist`, unless it was built from this very source. `npm run typecheck` checks the types. */
export async function build() {
  const source = sourceDigest();
  if (readJson(STAMP) === source) return;
  console.error("Building…");
  rmSync("dist", { recursive: true, force: true });
  const node = (...args) => run(process.execPath, args);
  const inspector = "server/inspector/vite.config.ts";
  const n8n = "server/client/n8n/build.js";
  await Promise.all([
    node("node_modules/typescript/bin/tsc", "--noCheck"),
    existsSync(inspector) && node("node_modules/vite/bin/vite.js", "build", "--config", inspector, "--logLevel=warn"),
  ]);
  if (existsSync(n8n)) await node(n8n);
  await (await import("../dist/server/store/embedded/template.js")).writeTemplate();
  chmodSync(readJson("package.json").bin.countersign, 0o755);
  writeFileSync(STAMP, JSON.stringify(source));
}

function sourceDigest() {
  const below = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  const paths = ["nodes", "graphs", "server", "scripts"].flatMap(below).sort();
  const digest = createHash("sha256");
  for (const path of [...paths, "package-lock.json", "tsconfig.json"]) {
    if (statSync(path).isFile()) digest.update(path).update(readFileSync(path));
  }
  return digest.digest("hex");
}
