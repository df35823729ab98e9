// An archive of an empty data directory. Loading it takes a fraction of the time of `initdb`.
import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { constants, zstdCompress, zstdDecompress } from "node:zlib";

/** A bundler hoists the static import of an external package, which a server on Postgres would then have to install. */
export const loadPGlite = () => import("@electric-sql/pglite");

/** A CommonJS bundle has no `import.meta`. */
const TEMPLATE_PATH = import.meta.dirname && join(import.meta.dirname, "empty-database.tar.zst");

/** The window spans the archive, whose three databases are almost identical. */
const COMPRESSION = { params: { [constants.ZSTD_c_compressionLevel]: 12, [constants.ZSTD_c_windowLog]: 26 } };

async function createTemplate(): Promise<Blob> {
  const { PGlite } = await loadPGlite();
  await using pglite = await PGlite.create();
  return await pglite.dumpDataDir("none");
}

/** Called by the build. The package depends on an exact version of PGlite, so the archive always matches it. */
export async function writeTemplate() {
  const archive = await (await createTemplate()).bytes();
  await writeFile(TEMPLATE_PATH, await promisify(zstdCompress)(archive, COMPRESSION));
}

/** Returns undefined in a bundle and in the source tree, which lack the file. */
export async function readTemplate(): Promise<Blob | undefined> {
  if (!TEMPLATE_PATH || !existsSync(TEMPLATE_PATH)) return undefined;
  return new Blob([await promisify(zstdDecompress)(await readFile(TEMPLATE_PATH))]);
}
