import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import type { Parts } from "../composition.js";
import type { Service, ServiceOptions } from "../index.js";
import type { Options } from "../options.js";
import type { Db } from "../store/db.js";
import type { LocalFlags } from "./command.js";
import type { OperatorApi } from "./dev/operator-api.js";
import { importModule } from "./import-module.js";
import { writeLines } from "./terminal.js";

const CONFIG_FILE_NAMES = ["ts", "mts", "js", "mjs"].map((extension) => `countersign.config.${extension}`);
const MANIFEST_FILE_NAME = "langgraph.json";

/** Imports a TypeScript or JavaScript file, and returns its default export. */
export const importDefault = async (file: string): Promise<unknown> => (await importModule(file)).default;

const isManifest = (file: string) => /langgraph[^\\/]*\.json$/.test(file);

export function findConfigFile({ config }: LocalFlags): string {
  const file = (config === undefined ? [...CONFIG_FILE_NAMES, MANIFEST_FILE_NAME] : [config]).find(existsSync);
  if (file !== undefined) return file;
  throw new Problem("config_not_found", {
    detail: `There is no ${resolve(config ?? "countersign.config.ts")}.`,
    remedy: "Create the file with `export default { graphs }`, or pass its path as --config.",
  });
}

/** Returns `configFile` if it is a manifest, or else the `langgraph.json` of the current directory, if there is one. */
export const findManifestFile = (configFile: string) =>
  isManifest(configFile) ? configFile : [MANIFEST_FILE_NAME].find(existsSync);

/** Returns the service's options. A configuration without `graphs` takes the manifest's `graphs` and `env`. */
export async function loadConfig(flags: LocalFlags): Promise<ServiceOptions> {
  const file = findConfigFile(flags);
  const options = isManifest(file) ? {} : await importOptions(file);
  const manifestFile = findManifestFile(file);
  if (options.graphs || !manifestFile) return options;
  const { importGraphs, loadEnvironment } = await import("./langgraph-json.js");
  loadEnvironment(manifestFile);
  return { ...options, graphs: await importGraphs(manifestFile) };
}

async function importOptions(file: string): Promise<ServiceOptions> {
  const createConfigError = (detail: string, cause?: unknown) =>
    new Problem("invalid_config", {
      detail: `${file} ${detail}.`,
      remedy: "Its default export must be the options for `createService`.",
      cause,
    });

  const options = await importDefault(file).catch((error) => {
    throw error instanceof Problem ? error : createConfigError(`cannot be loaded: ${getErrorMessage(error)}`, error);
  });
  if (typeof options !== "object" || options === null) throw createConfigError("exports no options");
  return options;
}

async function useAndClose<Resource extends { close(): Promise<void> }, T>(
  resource: Resource,
  callback: (resource: Resource) => T,
) {
  try {
    return await callback(resource);
  } finally {
    await resource.close();
  }
}

/** Calls `callback` with the configured service. It is not started, so it runs no threads and sends no notifications. */
export async function withService<T>(
  flags: LocalFlags,
  callback: (service: Service, parts: Parts) => Promise<T>,
): Promise<T> {
  const options = await loadConfig(flags);
  const { composeService } = await import("../service.js");
  const { service, parts } = await composeService(options);
  return useAndClose(service, () => callback(service, parts));
}

/** Validates all options, because a misspelled `database` would silently select the embedded database. */
export async function loadOptions(flags: LocalFlags) {
  const config = await loadConfig(flags);
  const { Options } = await import("../options.js");
  const { parseOptions } = await import("../../nodes/common/options.js");
  return parseOptions("The configuration", Options, config);
}

type DatabaseCallback<T> = (db: Db, options: Options) => Promise<T>;

/** Calls `callback` with the configured database, without migrating it. */
export async function withDatabase<T>(flags: LocalFlags, callback: DatabaseCallback<T>): Promise<T> {
  const options = await loadOptions(flags);
  const { openDatabase } = await import("../store/open.js");
  return useAndClose(await openDatabase(options.database, options.schema), (db) => callback(db, options));
}

/** Like `withDatabase`, but requires a database that a service has used. Needs no write privilege. */
export const withExistingDatabase = <T>(flags: LocalFlags, callback: DatabaseCallback<T>) =>
  withDatabase(flags, async (db, options) => {
    const { assertNotMoved: refuseMoved, assertInitialized: refuseUnused } = await import(
      "../services/operations/database-checks.js"
    );
    await refuseUnused(db);
    await refuseMoved(db);
    return callback(db, options);
  });

/** Like `withDatabase`, but migrates first, for commands that can precede the first start. */
export const withMigratedDatabase = <T>(flags: LocalFlags, callback: DatabaseCallback<T>) =>
  withDatabase(flags, async (db, options) => {
    await (await import("../store/migrate.js")).migrate(db);
    await (await import("../services/operations/database-checks.js")).assertNotMoved(db);
    return callback(db, options);
  });

/** Calls `callback` with the operator's `users` and `keys` APIs: those of a running `dev`, if there is one. */
export async function withOperatorApi<T>(flags: LocalFlags, callback: (api: OperatorApi) => Promise<T>): Promise<T> {
  const devApi = (await import("./dev/operator-api.js")).findDevOperatorApi(flags);
  if (devApi) {
    if (!flags.json) writeLines(["Using the embedded database of the running `countersign dev`."], process.stderr);
    return callback(devApi);
  }
  return withMigratedDatabase(flags, async (db, { email, identity }) => {
    const { AccountService } = await import("../services/accounts/account-service.js");
    return callback(new AccountService({ db, notify: Boolean(email && !identity) }).createOperatorApi("cli"));
  });
}
