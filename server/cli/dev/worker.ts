// The process that loads a project and serves it. It exits when its supervisor disconnects or ends.
import { once } from "node:events";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { Hono } from "hono";
import { startHttpServer } from "../../http/listen.js";
import { composeService } from "../../service.js";
import { waitForSignal } from "../serve.js";
import { printError, writeLines } from "../terminal.js";
import { loadAgentKey } from "./agent-key.js";
import { publishOperatorApi } from "./operator-api.js";
import { loadProject } from "./project.js";
import { addSignInLink } from "./sign-in-link.js";
import { formatSummary, listTools } from "./summary.js";
import type { DevFlags, ReadyMessage } from "./supervisor.js";

/** Shorter than that of `serve`, as a developer is waiting for the reload. */
const SHUTDOWN_TIMEOUT_MS = 5000;

const listImportedJsonFiles = () =>
  Object.keys(createRequire(import.meta.url).cache).filter((path) => /^(?!.*node_modules).*\.json$/.test(path));

async function serveProject(flags: DevFlags) {
  const stopRequested = Promise.race([process.connected && once(process, "disconnect"), waitForSignal()]);
  const { options, envFile, warnings } = await loadProject(flags);

  // The port is bound first, because `publicUrl` depends on it. Requests wait until the routes exist.
  const routes = Promise.withResolvers<Hono>();
  const listener = new Hono().all("*", async (c) => (await routes.promise).fetch(c.req.raw, c.env));
  const server = await startHttpServer(listener, { port: flags.port, hostname: "127.0.0.1" });
  const { url, port } = server;
  const { service, parts } = await composeService({ ...options, publicUrl: options.publicUrl && url });

  await using cleanup = new AsyncDisposableStack();
  cleanup.defer(async () => {
    await Promise.all([service.close({ timeout: SHUTDOWN_TIMEOUT_MS }), server.close(SHUTDOWN_TIMEOUT_MS)]);
  });
  const app = new Hono();
  const hasBuiltInAccounts = !options.identity;
  const signInUrl = hasBuiltInAccounts ? url + addSignInLink(app, parts) : undefined;
  const apiKey = hasBuiltInAccounts ? await loadAgentKey(parts) : undefined;
  cleanup.defer(publishOperatorApi(app, { url, config: flags.config }, parts.accounts.createOperatorApi("cli")));
  routes.resolve(app.all("*", (c) => service.app.fetch(c.req.raw, c.env)));
  await service.start();

  const files = [...listImportedJsonFiles(), ...[envFile, flags.config].flatMap((path) => (path ? resolve(path) : []))];
  if (process.connected) process.send?.({ port, files } satisfies ReadyMessage);
  const summary = { url, langGraphUrl: `${url}/langgraph`, signInUrl, apiKey, tools: listTools(parts) };
  writeLines(warnings, process.stderr);
  writeLines(flags.json ? [JSON.stringify(summary)] : formatSummary(summary));
  await stopRequested;
}

const flags: DevFlags = JSON.parse(process.argv[2] ?? "");
await serveProject(flags).catch((error) => {
  printError(error, flags);
  process.exitCode = 1;
});
// The project can keep a pool or timer open.
process.stderr.write("", () => process.exit());
