// Tables for tests of the row actions, in a schema of their own.
import pg from "pg";
import { afterAll } from "vitest";
import { generateSchemaName, postgresUrl } from "./database.js";

export async function openShop(tables: string) {
  const schema = generateSchemaName();
  const url = new URL(postgresUrl!);
  url.searchParams.set("options", `-c search_path=${schema}`);
  const pool = new pg.Pool({ connectionString: url.href });
  await pool.query(`create schema ${schema}; ${tables}`);
  afterAll(async () => {
    await pool.query(`drop schema ${schema} cascade`);
    await pool.end();
  });
  /** The first column of each row. */
  const column = async (text: string) => (await pool.query({ text, rowMode: "array" })).rows.map(([first]) => first);
  return { url: url.href, pool, column };
}
