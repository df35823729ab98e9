import { Problem } from "../../../nodes/common/errors.js";
import type { ServiceOptions } from "../../options.js";
import type { LocalFlags } from "../command.js";
import { findConfigFile, findManifestFile, loadConfig } from "../config.js";
import { listUnsupportedKeys, loadEnvironment } from "../langgraph-json.js";

function assertNotProduction() {
  if (process.env.NODE_ENV !== "production") return;
  throw new Problem("invalid_option", {
    detail: "`countersign dev` does not run when NODE_ENV is production, because it prints an admin's sign-in link.",
    remedy: "Run `countersign serve`.",
  });
}

/** Loads a project's environment and options. The environment comes first, so that the configuration can read it. */
export async function loadProject(flags: LocalFlags) {
  assertNotProduction();
  const manifestFile = findManifestFile(findConfigFile(flags));
  const envFile = loadEnvironment(manifestFile);
  assertNotProduction();

  const config = await loadConfig(flags);
  const isEmbedded = !config.database || config.database === "embedded" || "embedded" in Object(config.database);
  const database = isEmbedded ? config.database : "embedded";
  const warnings = [
    ...(isEmbedded ? [] : ["`database` is ignored: `countersign dev` uses the embedded database."]),
    ...(manifestFile
      ? listUnsupportedKeys(manifestFile).map((key) => `\`${key}\` in ${manifestFile} is ignored.`)
      : []),
  ];
  // The sign-in link needs password sign-in.
  const signIn = config.signIn && { ...config.signIn, password: true };
  const options: ServiceOptions = { log: "warn", ...config, database, signIn };
  return { options, envFile, warnings };
}
