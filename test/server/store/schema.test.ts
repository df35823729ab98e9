import { hash } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { migrate } from "../../../server/store/migrate.js";
import { MIGRATIONS } from "../../../server/store/migrations/index.js";
import { openDatabase } from "../../../server/store/open.js";
import { createTestDatabase } from "../../support/database.js";

// From the catalog, because the output of pg_dump differs between Postgres versions.
const LIST_DEFINITIONS = `
  select format(E'create %s %s (\\n  %s\\n);', case relkind when 'v' then 'view' else 'table' end, relname,
    array_to_string(array(
      select concat_ws(' ', attname, format_type(atttypid, atttypmod), case when attnotnull then 'not null' end,
        'default ' || pg_get_expr(adbin, adrelid))
      from pg_attribute left join pg_attrdef on adrelid = attrelid and adnum = attnum
      where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum
    ) || array(
      select format('constraint %s %s', conname, pg_get_constraintdef(oid)) from pg_constraint
      where conrelid = c.oid and contype <> 'n' order by conname collate "C"
    ), E',\\n  ')) as definition
  from pg_class c where relnamespace = $1::regnamespace and relkind in ('r', 'v')
  union all
  select pg_get_indexdef(c.oid) || ';' from pg_class c
  where relnamespace = $1::regnamespace and relkind = 'i' and not exists (select from pg_constraint where conindid = c.oid)
  union all
  select pg_get_triggerdef(t.oid) || ';' from pg_trigger t join pg_class c on c.oid = tgrelid
  where relnamespace = $1::regnamespace and not tgisinternal
  union all
  select rtrim(pg_get_functiondef(oid), E'\\n') || ';' from pg_proc where pronamespace = $1::regnamespace`;

test("migration 1 is unchanged since its release", () => {
  expect(hash("sha256", MIGRATIONS[0])).toBe("b2e458309981555604cf80ba3883323a99d799d298651edfa19372f5addc18c3");
});

test("the migrations produce schema.sql (update it with `npm test -- -u test/server/store/schema`)", async () => {
  const { database, schema } = createTestDatabase();
  const db = await openDatabase(database, schema);
  onTestFinished(() => db.close());
  await migrate(db);
  const definitions = (await db.query(LIST_DEFINITIONS, [schema])).map((row) => row.definition).sort();
  const dump = `${definitions.join("\n\n").replaceAll(schema, "countersign")}\n`;
  await expect(dump).toMatchFileSnapshot("schema.sql");
});
