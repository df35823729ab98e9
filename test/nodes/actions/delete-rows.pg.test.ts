import { deleteRows } from "countersign/actions";
import { afterAll, beforeEach, expect, test } from "vitest";
import { checkCrashOutcomes, startKit } from "../../support/kit.js";
import { startRelay } from "../../support/providers/postgres-relay.js";
import { openShop } from "../../support/shop.js";

const { url, pool, column } = await openShop(`
  create table accounts (id int primary key, plan text, parent int references accounts on delete cascade);
  create table orders (id int primary key, account int references accounts on delete cascade) partition by range (id);
  create table orders_old partition of orders for values from (0) to (2);
  create table orders_new partition of orders default;
  create table lines (order_id int references orders on delete cascade);
  create table tickets (id int primary key, account int references accounts on delete set null);
  create table invoices (id int primary key, account int references accounts);
  create table logs (id int primary key, old boolean);
  create rule tidy as on delete to logs do also delete from tickets where id = -1;
  create table animals (id int primary key);
  create table cats () inherits (animals);
  insert into animals values (1); insert into cats values (1)`);
const relay = await startRelay(url);
afterAll(relay.close);

const remove = deleteRows({ database: pool, table: "accounts" });
const relayed = deleteRows({ name: "relayed", database: relay.url, table: "ACCOUNTS" });
const others = ["logs", "orders", "animals"].map((table) => deleteRows({ database: pool, table }));
const kit = await startKit({ actions: [remove, relayed, ...others] });
const listAccountIds = () => column("select id from accounts order by id");
const free = { where: { plan: "free" } };

beforeEach(async () => {
  await pool.query(`delete from invoices; delete from tickets; delete from accounts;
    insert into accounts values (1, 'free', null), (2, 'free', 1), (3, 'paid', 2), (4, 'paid', null), (5, 'paid', null);
    update accounts set parent = 3 where id = 1;
    insert into orders values (1, 1), (2, 3), (3, 4);
    insert into lines values (1), (1), (2), (3);
    insert into tickets values (1, 2); insert into invoices values (1, 5)`);
});

test("the preview lists the ids, count and related rows, and exactly those are deleted", async () => {
  const request = await kit.propose(remove, free);
  expect(request.display).toMatchObject({
    title: "Delete 2 rows of accounts and 6 related rows",
    view: {
      ...{ kind: "deletion", of: "accounts", ids: ["1", "2"] },
      related: [
        { of: "accounts", count: 1, effect: "deleted" },
        { of: "lines", count: 3, effect: "deleted" },
        { of: "orders", count: 2, effect: "deleted" },
        { of: "tickets", count: 1, effect: "account set to null" },
      ],
    },
  });
  await pool.query("insert into accounts values (6, 'free')");
  expect(await kit.approve(request)).toMatchObject({ outcome: "succeeded", result: { count: 2 } });
  expect([await listAccountIds(), await column("table lines"), await column("select account from tickets")]).toEqual([
    [4, 5, 6],
    [3],
    [null],
  ]);
});

test("the preview of a partitioned table includes the referencing rows", async () => {
  const request = await kit.approve(await kit.propose("delete_orders", { where: { id: [1, 2] } }));
  expect(request).toMatchObject({
    outcome: "succeeded",
    preview: { count: 2, related: [{ table: "lines", count: 3 }] },
  });
});

test("a key duplicated in an inheriting table deletes only the previewed rows", async () => {
  const request = await kit.approve(await kit.propose("delete_animals", { where: { id: 1 } }));
  expect(2 - (await column("table animals")).length).toBe(request.preview.count);
});

test.each([
  "insert into orders values (9, 2)",
  "update accounts set plan = 'paid' where id = 2",
  "update orders set account = case id when 2 then 4 else 3 end where id in (2, 3)",
])("%s requires a new review", async (change) => {
  const request = await kit.propose(remove, free);
  await pool.query(change);
  expect(await kit.approve(request)).toMatchObject({ status: "pending", cause: "drift" });
  expect(await listAccountIds()).toHaveLength(5);
});

test("a related row inserted during execution is detected", async () => {
  const request = await kit.propose(remove, free);
  const rival = await pool.connect();
  await rival.query("begin; insert into orders values (9, 2)");
  const running = kit.approve(request);
  await expect
    .poll(() => column(`select 1 from pg_stat_activity where ${rival.processID} = any(pg_blocking_pids(pid))`))
    .toEqual([1]);
  await rival.query("commit").finally(() => rival.release());
  expect(await running).toMatchObject({
    outcome: "failed",
    error: expect.stringContaining("no longer match the preview"),
  });
  expect(await column("select count(*)::int from orders")).toEqual([4]);
});

test("a row deleted before execution cancels the request", async () => {
  const request = await kit.propose(remove, { where: { id: 4 } });
  await pool.query("delete from accounts where id = 4");
  expect(await kit.approve(request)).toMatchObject({ status: "cancelled", outcome: null });
});

test.each([
  [{}, /where/],
  [{ where: {} }, /no call may mean every row/],
  [{ where: { id: 5 } }, /Rows of invoices refer to these rows/],
])("%j is rejected before review", async (args, expectedMessage) => {
  await expect(kit.propose(remove, args)).rejects.toThrow(expectedMessage);
});

test("one call deletes 10,000 rows, and 10,001 are rejected", async () => {
  await pool.query("insert into logs select n, true from generate_series(0, 10000) n");
  const old = { where: { old: true } };
  await expect(kit.propose("delete_logs", old)).rejects.toThrow(/More than 10,000 rows/);
  await pool.query("update logs set old = false where id = 0");
  const { display } = await kit.approve(await kit.propose("delete_logs", old));
  expect(display.facts).toEqual({ "Triggers that may run": "tidy on logs (a rule)" });
  expect(await column("table logs")).toEqual([0]);
});

test.each([
  ["lose-reply", "succeeded", 2],
  ["lose-commit", "failed", 5],
])("%s is reconciled as %s", async (fault, outcome, left) => {
  relay.faults.push(fault);
  expect((await kit.follow(await kit.approve(await kit.propose(relayed, free)))).outcome).toBe(outcome);
  expect(await listAccountIds()).toHaveLength(left);
});

test("an in-flight COMMIT is not recorded as failed", async () => {
  const request = await kit.propose(relayed, free);
  relay.faults.push("hold");
  await kit.approve(request);
  await kit.clock.advance("1h");
  expect((await kit.request(request)).outcome).toBe("executing");
  relay.release();
  expect((await kit.follow(request)).outcome).toBe("succeeded");
});

test("a crash before the delete is failed, and one after it is succeeded", async () => {
  let made = 0;
  const args = async () => {
    await pool.query("insert into accounts values ($1)", [100 + ++made]);
    return { where: { id: 100 + made } };
  };
  expect(await checkCrashOutcomes(remove, { args, effects: async () => -(await listAccountIds()).length })).toEqual({
    "crash before the effect": ["failed", 0],
    "crash after the effect": ["succeeded", 1],
  });
});
