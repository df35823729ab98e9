import { randomBytes } from "node:crypto";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { startCluster } from "./cluster.js";
import { findPostgres } from "./programs.js";

/** Sets up the run's Postgres, temporary directory and schema prefix. Tests read them in `database.ts`. */
export default async function setUpTestRun() {
  const configuredUrl = process.env.COUNTERSIGN_TEST_DATABASE_URL;
  const cluster = !configuredUrl && findPostgres() ? await startCluster() : undefined;
  if (cluster) process.env.COUNTERSIGN_TEST_DATABASE_URL = cluster.url;
  else if (!configuredUrl) console.log("No Postgres was found, so the tests run on the embedded database.");

  const prefix = `test_${randomBytes(3).toString("hex")}`;
  const directory = mkdtempSync(join(tmpdir(), "countersign-test-"));
  chmodSync(directory, 0o755); // Servers that drop root keep their files in here too.
  process.env.COUNTERSIGN_TEST_PREFIX = prefix;
  process.env.COUNTERSIGN_TEST_DIRECTORY = directory;

  return async () => {
    await cluster?.remove();
    if (configuredUrl) await dropSchemas(configuredUrl, prefix);
    rmSync(directory, { recursive: true, force: true });
  };
}

async function dropSchemas(url: string, prefix: string) {
  const client = new pg.Client(url);
  await client.connect();
  const { rows } = await client.query("select nspname from pg_namespace where starts_with(nspname, $1)", [prefix]);
  for (const { nspname } of rows) await client.query(`drop schema ${pg.escapeIdentifier(nspname)} cascade`);
  await client.end();
}
