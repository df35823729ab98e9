// How the time to preview and to delete rows grows with their number, through the whole service.
import { deleteRows } from "countersign/actions";
import { testService } from "countersign/testing";
import pg from "pg";
import { startCluster } from "../support/cluster.js";
import { generateSchemaName, postgresUrl } from "../support/database.js";

const RUNS = 5;
const computeMedian = (times: number[]) => times.sort((a, b) => a - b)[times.length >> 1]!;

async function measureMs<T>(times: number[], step: () => Promise<T>): Promise<T> {
  const start = performance.now();
  const result = await step();
  times.push(performance.now() - start);
  return result;
}

export default async function rows() {
  const cluster = postgresUrl ? undefined : await startCluster();
  const database = postgresUrl ?? cluster!.url;
  const pool = new pg.Pool({ connectionString: database });
  const shop = generateSchemaName();
  await pool.query(`create schema ${shop};
    create table ${shop}.accounts (id int primary key, closed boolean);
    create table ${shop}.orders (id int primary key, account int references ${shop}.accounts on delete cascade);
    create index on ${shop}.orders (account)`);
  const remove = deleteRows({ database: pool, table: `${shop}.accounts` });
  const kit = await testService({ database, actions: [remove] });
  const table = [];
  try {
    for (const count of [10, 1000, 10_000]) {
      const [previews, deletes] = [[], []];
      for (let run = 0; run < RUNS; run++) {
        await pool.query(`truncate ${shop}.accounts cascade;
          insert into ${shop}.accounts select n, true from generate_series(1, ${count}) n;
          insert into ${shop}.orders select n, n from generate_series(1, ${count}) n;
          analyze ${shop}.accounts, ${shop}.orders`);
        const request = await measureMs(previews, () => kit.propose(remove, { where: { closed: true } }));
        const { outcome, error } = await measureMs(deletes, () => kit.approve(request));
        if (outcome !== "succeeded") throw new Error(`The delete ended as ${outcome}: ${error}`);
      }
      const [preview, removal] = [computeMedian(previews), computeMedian(deletes)];
      const perRow = Math.round((1000 * (preview + removal)) / count);
      table.push({
        rows: count,
        "preview, ms": Math.round(preview),
        "delete, ms": Math.round(removal),
        "µs a row": perRow,
      });
    }
  } finally {
    await kit.close();
    await pool.query(`drop schema ${shop} cascade`);
    await pool.end();
    await cluster?.remove();
  }
  console.log(
    `deleteRows, each row with one related row. Proposal to pending, and approval to done. Median of ${RUNS}.`,
  );
  console.table(table);
}
