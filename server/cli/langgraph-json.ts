// Reads `langgraph.json`, the project file of LangGraph's own server.
import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { parseEnv } from "node:util";
import { z } from "zod";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { parseOptions } from "../../nodes/common/options.js";
import { getPregel, isGraph } from "../../nodes/execution/langgraph/structure.js";
import type { ServiceOptions } from "../options.js";
import { importModule } from "./import-module.js";
import { readUtf8File } from "./utf8.js";

const GraphPath = z.union([z.string(), z.object({ path: z.string() }).transform(({ path }) => path)]);

const Manifest = z.looseObject({
  graphs: z.record(z.string(), GraphPath),
  env: z.union([z.string(), z.record(z.string(), z.coerce.string())]).default(".env"),
});

const UNSUPPORTED_KEYS = ["auth", "checkpointer", "http", "store", "ui"];

const createManifestError = (file: string, predicate: string, cause?: unknown) =>
  new Problem("invalid_config", {
    detail: `${basename(file)} ${predicate}.`,
    remedy: 'It must be JSON such as { "graphs": { "agent": "./agent.ts:graph" } }, with paths relative to itself.',
    cause,
  });

function readManifest(file: string) {
  const text = readUtf8File(file);
  try {
    return parseOptions(basename(file), Manifest, JSON.parse(text));
  } catch (error) {
    throw error instanceof Problem ? error : createManifestError(file, `is not JSON: ${getErrorMessage(error)}`, error);
  }
}

export const listUnsupportedKeys = (file: string) => UNSUPPORTED_KEYS.filter((key) => key in readManifest(file));

/** Sets the variables of the manifest's `env`, or else of `.env`, unless they are already set. Returns the file's path. */
export function loadEnvironment(manifestFile?: string): string | undefined {
  const env = manifestFile ? readManifest(manifestFile).env : ".env";
  const path = typeof env === "string" ? resolve(dirname(manifestFile ?? "."), env) : undefined;
  const variables = typeof env === "object" ? env : path && existsSync(path) ? parseEnv(readUtf8File(path)) : {};
  for (const [name, value] of Object.entries(variables)) process.env[name] ??= value;
  return path;
}

/** As on LangGraph's server, a graph need not be compiled, and the server's checkpointer replaces its own. */
function prepareGraph(value: unknown): unknown {
  const graph = typeof Object(value).compile === "function" ? Object(value).compile() : value;
  if (isGraph(graph) && typeof getPregel(graph).checkpointer === "object") getPregel(graph).checkpointer = undefined;
  return graph;
}

async function importGraph(file: string, name: string, specifier: string) {
  const [, path = "", exportName = "default"] = /^(.*?)(?::([\w$]+))?$/s.exec(specifier.trim()) ?? [];
  const createError = (predicate: string, cause?: unknown) =>
    createManifestError(file, `has the graph ${name} in ${path}, which ${predicate}`, cause);
  if (path.endsWith(".py")) throw createError("is Python; only JavaScript and TypeScript are supported");
  const exports = await importModule(resolve(dirname(file), path), { tsconfigPaths: true }).catch((error) => {
    throw error instanceof Problem ? error : createError(`cannot be loaded: ${getErrorMessage(error)}`, error);
  });
  const value = await exports[exportName];
  if (!value) throw createError(`has no export named ${exportName}`);
  return typeof value === "function"
    ? async (config: unknown) => prepareGraph(await value(config))
    : prepareGraph(value);
}

export async function importGraphs(file: string): Promise<ServiceOptions["graphs"]> {
  const entries: [string, unknown][] = [];
  for (const [name, specifier] of Object.entries(readManifest(file).graphs)) {
    entries.push([name, await importGraph(file, name, specifier)]);
  }
  return Object.fromEntries(entries) as ServiceOptions["graphs"];
}
