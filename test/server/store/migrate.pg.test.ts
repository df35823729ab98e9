import { expect, onTestFinished, test } from "vitest";
import { FORMAT, migrate, readFormat } from "../../../server/store/migrate.js";
import { openPostgres } from "../../../server/store/postgres.js";
import { generateSchemaName, postgresUrl } from "../../support/database.js";

function replica(schema: string) {
  const db = openPostgres(postgresUrl!, schema);
  onTestFinished(db.close);
  return db;
}

test("replicas that start together all succeed, and one does the work", async () => {
  const schema = generateSchemaName();
  const results = await Promise.all(Array.from({ length: 8 }, () => migrate(replica(schema))));
  expect(results.map(({ from }) => from).sort()).toEqual([0, ...Array(7).fill(FORMAT)]);
  expect(await readFormat(replica(schema))).toBe(FORMAT);
});

test("a migration that fails changes nothing", async () => {
  const db = replica(generateSchemaName());
  await db.script("create schema {schema}; create table {schema}.api_keys ()");
  await expect(migrate(db)).rejects.toThrow(/api_keys/);
  expect(await db.query("select tablename from pg_tables where schemaname = $1", [db.schema])).toEqual([
    { tablename: "api_keys" },
  ]);
});

test("a database from a later version is refused", async () => {
  const db = replica(generateSchemaName());
  await migrate(db);
  await db.query("insert into {schema}.migrations (format) values ($1)", [FORMAT + 1]);
  await expect(migrate(db)).rejects.toMatchObject({ code: "database_newer" });
});
