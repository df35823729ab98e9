import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";

/** The full path of the first of these programs that is installed. */
export function findProgram(...names: string[]): string | undefined {
  const directories = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", "/usr/local/sbin"].filter(Boolean);
  return names.flatMap((name) => directories.map((directory) => join(directory, name))).find(existsSync);
}

export const findChromium = () =>
  process.env.CHROMIUM || findProgram("chromium", "chromium-browser", "google-chrome", "google-chrome-stable");

/** The directory of Postgres's server binaries. Debian and Homebrew keep them off PATH. */
export function findPostgres(): string | undefined {
  const initdbPath = findProgram("initdb");
  return [
    initdbPath && dirname(realpathSync(initdbPath)),
    spawnSync("pg_config", ["--bindir"], { encoding: "utf8" }).stdout?.trim(),
    ...listBinDirectories("/usr/lib/postgresql", ""),
    ...listBinDirectories("/opt/homebrew/opt", "postgresql"),
    ...listBinDirectories("/usr/local/opt", "postgresql"),
  ].find((bin) => bin && ["initdb", "pg_ctl", "postgres"].every((name) => existsSync(join(bin, name))));
}

/** Newest version first. */
function listBinDirectories(parent: string, prefix: string): string[] {
  return (existsSync(parent) ? readdirSync(parent) : [])
    .filter((name) => name.startsWith(prefix))
    .sort((a, b) => b.localeCompare(a, "en", { numeric: true }))
    .map((name) => join(parent, name, "bin"));
}
