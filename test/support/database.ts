import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

/** This run's Postgres. Always defined in a `*.pg.test.ts` file. */
export const postgresUrl = process.env.COUNTERSIGN_TEST_DATABASE_URL || undefined;

/** Creates an empty directory, which is deleted when the run ends. */
export const createTempDirectory = () => mkdtempSync(join(process.env.COUNTERSIGN_TEST_DIRECTORY ?? tmpdir(), "t-"));

export const generateSchemaName = () =>
  `${process.env.COUNTERSIGN_TEST_PREFIX ?? "test"}_${randomBytes(6).toString("hex")}`;

/** An empty database, to spread into `createService`'s options: on Postgres if there is one, else embedded. */
export function createTestDatabase(): { database: string | { embedded: string }; schema: string } {
  return postgresUrl ? { database: postgresUrl, schema: generateSchemaName() } : createEmbeddedDatabase();
}

/** An empty embedded database. */
export function createEmbeddedDatabase(): { database: { embedded: string }; schema: string } {
  const directory = createTempDirectory();
  cpSync(getTemplateDirectory(), join(directory, "postgres"), { recursive: true });
  return { database: { embedded: directory }, schema: generateSchemaName() };
}

/** PGlite takes seconds to initialise a data directory, so one template is cached per version. */
function getTemplateDirectory(): string {
  const { version } = JSON.parse(readFileSync(join(root, "node_modules/@electric-sql/pglite/package.json"), "utf8"));
  const templateDirectory = join(root, "node_modules/.cache/countersign", `pglite-${version}`);
  if (existsSync(templateDirectory)) return templateDirectory;
  mkdirSync(dirname(templateDirectory), { recursive: true });
  const stagingDirectory = mkdtempSync(`${templateDirectory}-`);
  const script = `const { PGlite } = await import("@electric-sql/pglite");
    await (await PGlite.create(process.argv[1])).close();`;
  execFileSync(process.execPath, ["--input-type=module", "--eval", script, stagingDirectory], { cwd: root });
  try {
    renameSync(stagingDirectory, templateDirectory);
  } catch (error) {
    if (!existsSync(templateDirectory)) throw error;
    rmSync(stagingDirectory, { recursive: true }); // Another worker created it first.
  }
  return templateDirectory;
}
