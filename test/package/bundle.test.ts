import { join } from "node:path";
import { type BuildOptions, build } from "esbuild";
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { createProject, startProgram } from "../support/cli.js";
import {
  createEmbeddedDatabase,
  createTempDirectory,
  createTestDatabase,
  postgresUrl,
  root,
} from "../support/database.js";

const createProgram = (toolImport: string, graphImport: string) => `
import { defineAction, gated } from "countersign";
import { createService } from "countersign/server";
import { z } from "zod";
${toolImport};
${graphImport};

async function main() {
  const effects = [];
  const schema = z.object({});
  const createGraph = (node) =>
    new StateGraph(MessagesAnnotation).addNode("node", node).addEdge("__start__", "node").compile();
  const pay = defineAction({ name: "pay", tier: "purchase", schema, execute: () => effects.push("pay") });
  const wire = tool(() => effects.push("wire"), { name: "wire", schema });
  const graphs = {
    gated: createGraph(gated(pay, { args: () => ({}), update: () => ({ messages: [["ai", "Paid"]] }) })),
    ungated: createGraph(() => wire.invoke({ type: "tool_call", id: "1", name: "wire", args: {} })),
  };
  const service = await createService({ graphs, log: "silent", ...JSON.parse(process.argv[2]) });
  const { url } = await service.listen({ port: 0 });
  const as = { id: "bot", roles: ["agent"] };
  const input = { messages: ["Hello"] };
  const paused = await service.invoke("gated", input, { as });
  const { id, version, digest } = paused.requests[0];
  const account = { email: "ada@example.com", password: "correct horse battery" };
  await service.users.create({ ...account, roles: ["reviewer"] });
  const post = (path, body, cookie = "") =>
    fetch(url + path, { method: "POST", headers: { "content-type": "application/json", cookie }, body: JSON.stringify(body) });
  const cookie = (await post("/auth/sign-in", account)).headers.getSetCookie().map((text) => text.split(";")[0]).join("; ");
  await post("/v1/requests/" + id + "/decision", { decision: "approve", version, digest }, cookie);
  const { status } = await (await fetch(url + "/v1/threads/" + paused.id + "?wait=30", { headers: { cookie } })).json();
  const ungated = await service.invoke("ungated", input, { as }).catch((error) => ({ error }));
  const script = /src="([^"]+)"/.exec(await (await fetch(url)).text())[1];
  console.log(JSON.stringify({
    effects,
    status,
    ungatedError: ungated.error?.code,
    scriptType: (await fetch(new URL(script, url))).headers.get("content-type"),
    version: (await (await fetch(url + "/openapi.json")).json()).info.version,
  }));
  await service.close();
}
main().catch((error) => console.log(JSON.stringify({ code: error.code, message: error.message })));
`;

const ESM_PROGRAM = createProgram(
  'import { tool } from "@langchain/core/tools"',
  'import { MessagesAnnotation, StateGraph } from "@langchain/langgraph"',
);

/** Bundles `contents` into `directory` with the options in docs/bundlers.md, runs it, and returns what it prints. */
async function runBundle(contents: string, directory: string, database: object, options: BuildOptions) {
  const outfile = join(directory, options.format === "esm" ? "server.mjs" : "server.cjs");
  await build({
    stdin: { contents, resolveDir: root },
    // Without tsconfig's `paths`, `countersign` resolves to the built package.
    tsconfigRaw: {},
    bundle: true,
    platform: "node",
    external: ["@electric-sql/pglite"],
    logLevel: "error",
    outfile,
    ...options,
  });
  const { stdout, stderr } = await startProgram(process.execPath, [outfile, JSON.stringify(database)], {
    cwd: directory,
  }).ended;
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

const EXPECTED = {
  effects: ["pay"],
  status: "done",
  ungatedError: "ungated_tool",
  scriptType: expect.stringContaining("javascript"),
  version: manifest.version,
};

test("a minified ES module bundle serves the inspector and keeps its guards, with no node_modules on Postgres", async () => {
  const banner = { js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url);' };
  const directory = postgresUrl ? createTempDirectory() : createProject();
  const options = { format: "esm", minify: true, keepNames: true, banner } as const;
  expect(await runBundle(ESM_PROGRAM, directory, createTestDatabase(), options)).toEqual(EXPECTED);
});

test("a CommonJS bundle runs on the embedded database", async () => {
  expect(await runBundle(ESM_PROGRAM, createProject(), createEmbeddedDatabase(), { format: "cjs" })).toEqual(EXPECTED);
});

test("a bundle with a second copy of LangChain does not start", async () => {
  const program = createProgram(
    'const { tool } = require("@langchain/core/tools")',
    'const { MessagesAnnotation, StateGraph } = require("@langchain/langgraph")',
  );
  const result = await runBundle(program, createTempDirectory(), createTestDatabase(), { format: "cjs" });
  expect(result).toEqual({ code: "unsupported_version", message: expect.stringContaining("second copy") });
});
