import { allow, review, rule, strictest } from "countersign";
import { updateRows } from "countersign/actions";
import { afterAll, beforeEach, expect, test } from "vitest";
import { checkCrashOutcomes, startKit } from "../../support/kit.js";
import { startRelay } from "../../support/providers/postgres-relay.js";
import { openShop } from "../../support/shop.js";

const { url, pool, column } = await openShop(`
  create table customers (
    id int primary key, city text, email text not null unique, note text, credit numeric(20, 2), code varchar(3),
    seen timestamptz, tags text[], prefs jsonb, vip boolean, admin boolean, up int, writes int not null default 0,
    loud text generated always as (upper(city)) stored);
  create table mails (id int primary key, email text references customers (email) on update cascade);
  create function count_write() returns trigger language plpgsql as $$ begin
    new.writes := old.writes + 1;
    if new.city = 'Atlantis' then new.city := 'Elsewhere'; end if;
    return new; end $$;
  create trigger counted before update on customers for each row execute function count_write();
  create function undo() returns trigger language plpgsql as
    'begin update customers set note = null where id = new.id; return null; end';
  create constraint trigger undone after update of note on customers initially deferred
    for each row when (new.note = 'undone') execute function undo();
  create table "Order Lines" ("Order" int8, line int, "a""b" text, primary key ("Order", line));
  insert into "Order Lines" values (9007199254740993, 1, 'x'), (9007199254740992, 1, 'x');
  create table loose (note text)`);
const relay = await startRelay(url);
afterAll(relay.close);

const columns = ["city", "email", "note", "credit", "code", "seen", "tags", "prefs", "vip", "loud", "up", "id"];
const options = { database: pool, table: "customers", columns };
const update = updateRows({ ...options, maxRows: 3 });
const relayed = updateRows({ ...options, name: "relayed", database: relay.url });
const kit = await startKit({
  actions: [
    update,
    relayed,
    updateRows({ ...options, name: "ruled" }),
    updateRows({ ...options, name: "hasty", timeout: "1s" }),
    updateRows({ ...options, name: "private", sensitive: ["where", "set"] }),
    updateRows({ database: url, table: "Order Lines", columns: ['a"b', "line"] }),
    updateRows({ database: url, table: "loose", columns: ["note"] }),
  ],
  policy: strictest(
    rule("notes", { action: "ruled", changes: { only: "note" } }, allow()),
    rule("bulk", { action: "ruled", rows: { over: 2 } }, review({ quorum: 2 })),
  ),
});
const runAction = async (args, action = update) => kit.approve(await kit.propose(action, args));
const listCities = () => column("select city from customers order by id");
const move = { where: { city: "Porto" }, set: { city: "Faro" } };

beforeEach(async () => {
  await pool.query(`delete from mails; delete from customers;
    insert into customers (id, city, email) values (1, 'Porto', 'a@x'), (2, 'Porto', 'b@x'), (3, 'Lisbon', 'c@x'), (4, null, 'd@x');
    insert into mails values (1, 'a@x'), (2, 'a@x')`);
});

test("the preview has old and new values, and a row that matches later is not updated", async () => {
  const request = await kit.propose(update, move);
  const fields = [{ name: "city", old: "Porto", new: "Faro" }];
  expect(request.display.view).toEqual({
    ...{
      kind: "change",
      of: "customers",
      records: [
        { id: "1", fields },
        { id: "2", fields },
      ],
    },
    consequences: [
      "Computed again: loud = upper(city)",
      ...["counted", "undone"].map((name) => `May run the trigger ${name} on customers`),
    ],
  });
  await pool.query("update customers set city = 'Porto' where id = 3; update customers set note = 'n' where id = 1");
  expect(await kit.approve(request)).toMatchObject({ outcome: "succeeded", version: 1, result: { count: 2 } });
  expect(await listCities()).toEqual(["Faro", "Faro", "Porto", null]);
});

test("a value that changes while the request is pending requires a new review", async () => {
  const request = await kit.propose(update, { ...move, where: { id: 1 } });
  await pool.query("update customers set city = 'Braga' where id = 1");
  const again = await kit.approve(request);
  expect(again).toMatchObject({ status: "pending", cause: "drift", preview: { rows: [{ old: { city: "Braga" } }] } });
  expect((await listCities())[0]).toBe("Braga");
});

test.each([
  ["city = 'Braga'", "failed", ["Porto", "Braga"]],
  ["note = 'other'", "succeeded", ["Faro", "Faro"]],
])("a write of %s that commits during execution: %s", async (change, outcome, expected) => {
  const request = await kit.propose(update, move);
  const rival = await pool.connect();
  await rival.query(`begin; update customers set ${change} where id = 2`);
  const running = kit.approve(request);
  await expect
    .poll(() => column(`select 1 from pg_stat_activity where ${rival.processID} = any(pg_blocking_pids(pid))`))
    .toEqual([1]);
  await rival.query("commit").finally(() => rival.release());
  expect((await running).outcome).toBe(outcome);
  expect((await listCities()).slice(0, 2)).toEqual(expected);
});

test("a locked row causes a timeout, and no later write", async () => {
  const request = await kit.propose("hasty", move);
  const rival = await pool.connect();
  await rival.query("begin; select from customers where id = 2 for update");
  await kit.approve(request);
  await rival.query("commit").finally(() => rival.release());
  expect((await kit.follow(request)).outcome).toBe("failed");
  expect(await listCities()).toEqual(["Porto", "Porto", "Lisbon", null]);
});

test("values are previewed as Postgres will store them, and are never parsed as SQL", async () => {
  const note = "'); drop table mails; --\n$1 é";
  const set = {
    note,
    credit: "12345678901234567.895",
    tags: ["a,b", null],
    prefs: { a: [1] },
    vip: true,
    city: null,
    seen: "2027-01-05 10:00:00.123456Z",
  };
  const request = await runAction({ where: { id: "1" }, set });
  expect(request).toMatchObject({ outcome: "succeeded", preview: { new: { credit: "12345678901234567.90" } } });
  expect((await pool.query("select *, to_char(seen, 'US') as micro from customers where id = 1")).rows).toMatchObject([
    { ...set, credit: "12345678901234567.90", seen: expect.any(Date), micro: "123456" },
  ]);
});

test("null and lists match, and unusual identifiers and large keys are exact", async () => {
  expect((await kit.propose(update, { ...move, where: { city: [null, "Lisbon"] } })).args.ids).toEqual([3, 4]);
  await runAction({ where: { Order: "9007199254740993" }, set: { 'a"b': "y" } }, "update_Order_Lines");
  expect(await column(`select "a""b" from "Order Lines" order by "Order"`)).toEqual(["x", "y"]);
});

test("a key can be updated, and only dependent generated columns are listed as computed", async () => {
  await runAction({ where: { line: 1 }, set: { line: 2 } }, "update_Order_Lines");
  expect(await column(`select line from "Order Lines"`)).toEqual([2, 2]);
  const request = await kit.propose(update, { where: { id: 3 }, set: { id: 30, up: 1 } });
  expect(await kit.crash(request, "after the effect")).toMatchObject({
    outcome: "succeeded",
    preview: { computed: [] },
  });
});

test("rows changed by a foreign key action are previewed", async () => {
  const request = await runAction({ where: { id: 1 }, set: { email: "new@x" } });
  expect(request.display.view.consequences).toContain("2 rows of mails: email updated");
  expect(await column("select email from mails")).toEqual(["new@x", "new@x"]);
});

test.each([
  [{ where: {} }, /no call may mean every row/],
  [{ where: { id: [1, 2, 3, 4] } }, /More than 3 rows/],
  [{ where: { id: 9 } }, /No row of customers matches/],
  [{ where: { id: [] } }, /empty list/],
  [{ where: { "1=1 or id": 1 } }, /has no column/],
  [{ where: { id: { $gt: 0 } } }, /where.id must be a plain value/],
  [{ where: { id: "1 or true" } }, /where.id: invalid input/],
  [{ set: { admin: true } }, /admin cannot be set/],
  [{ set: {} }, /at least one column/],
  [{ set: { loud: "X" } }, /Postgres generates it/],
  [{ set: { email: null } }, /cannot be null/],
  [{ set: { code: "long" } }, /set.code: value too long/],
  [{ set: { note: "a\0b" } }, /set.note/],
  [{ set: { seen: "now" } }, /Give the time itself/],
  [{ ids: [3] }, /ids/],
])("%j is rejected before review", async (args, expectedMessage) => {
  await expect(kit.propose(update, { ...move, ...args })).rejects.toThrow(expectedMessage);
});

test("a table with no key, and a URL that would leak its password, are rejected", async () => {
  expect(() => updateRows({ ...options, database: "postgres://shop:p@ss/word@127.0.0.1/shop" })).toThrow(/%2F/);
  await expect(kit.propose("update_loose", { where: { note: "a" }, set: { note: "b" } })).rejects.toThrow(
    /no primary key/,
  );
});

test.each([{ email: "same@x" }, { city: "Atlantis" }, { note: "undone" }])(
  "%j would differ from the preview, so it is rolled back",
  async (set) => {
    expect(await runAction({ ...move, set })).toMatchObject({
      outcome: "failed",
      error: expect.stringContaining("Nothing was changed"),
    });
    expect(await column("select sum(writes)::int from customers")).toEqual([0]);
  },
);

test("an edit of where selects the rows again", async () => {
  const request = await kit.propose(update, move);
  await kit.approve(await kit.edit(request, { ...request.args, where: { city: "Lisbon" } }));
  expect(await listCities()).toEqual(["Porto", "Porto", "Faro", null]);
});

test("the ids that a sensitive where selects are redacted too", async () => {
  expect((await kit.request(await kit.propose("private", move), { as: "admin" })).args).toEqual({});
});

test("the ruling depends on the column and the number of rows", async () => {
  const ruling = async (id, set) => (await kit.propose("ruled", { where: { id }, set })).ruling;
  expect(await ruling([1, 2], { note: "n" })).toMatchObject({ kind: "allow", rule: "notes" });
  expect(await ruling([2, 3], { note: "n", email: "e" })).toMatchObject({ kind: "review", quorum: 1 });
  expect(await ruling([1, 2, 3], { note: "n" })).toMatchObject({ kind: "review", quorum: 2, rule: "bulk" });
});

test.each([
  ["lose-reply", "succeeded", 1],
  ["lose-commit", "failed", 0],
])("%s is reconciled as %s", async (fault, outcome, writes) => {
  relay.faults.push(fault);
  expect((await kit.follow(await runAction(move, relayed))).outcome).toBe(outcome);
  expect(await column("select writes from customers where id = 1")).toEqual([writes]);
});

test("after a crash, new values prove the write, and old ones prove nothing", async () => {
  let id = 0;
  const args = async () => {
    await pool.query("insert into customers (id, email) values ($1, $2)", [100 + ++id, id]);
    return { where: { id: 100 + id }, set: { city: "Faro" } };
  };
  const effects = async () => (await column("select sum(writes)::int from customers"))[0];
  expect(await checkCrashOutcomes(update, { args, effects })).toEqual({
    "crash before the effect": ["unknown", 0],
    "crash after the effect": ["succeeded", 1],
  });
});
