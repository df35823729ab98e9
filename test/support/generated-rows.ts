// Copies rows in SQL, which is much faster than making requests.

/** Inserts `count` copies of the rows of `table` where `keyColumn` is `key`. `changes` are SQL expressions of `n`. */
export async function copyRows(db, table: string, [keyColumn, key]: string[], count: number, changes: object) {
  const columns = await db.query(
    `select attname as name from pg_attribute
     where attrelid = '{schema}.${table}'::regclass and attnum > 0 and not attisdropped order by attnum`,
  );
  await db.query(
    `insert into {schema}.${table} select ${columns.map(({ name }) => changes[name] ?? name).join(", ")}
     from {schema}.${table}, generate_series(1, $2) as n where ${keyColumn} = $1`,
    [key, count],
  );
}

/** Copies a request and its versions. The ids of one `series`, a digit, differ from those of another. */
export async function copyRequest(db, requestId: string, count: number, changes: object, series = 0) {
  const id = `('00000000-0000-700${series}-8000-' || lpad(n::text, 12, '0'))::uuid`;
  await copyRows(db, "versions", ["request_id", requestId], count, { ...changes, request_id: id });
  await copyRows(db, "requests", ["id", requestId], count, { ...changes, id });
}
