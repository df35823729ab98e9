import fs from "node:fs";
import { join } from "node:path";
import { emptyCheckpoint } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { createPoolAdapter } from "../../../server/store/checkpointer/thread-saver.js";
import type { Db } from "../../../server/store/db.js";
import { openEmbedded, VACUUM_EVERY_USES } from "../../../server/store/embedded/open.js";
import { FORMAT, migrate } from "../../../server/store/migrate.js";
import { isStatementRejected } from "../../../server/store/postgres.js";
import { getTsxArguments, startProgram } from "../../support/cli.js";
import { createEmbeddedDatabase, createTempDirectory, root } from "../../support/database.js";

const prepared = () => createEmbeddedDatabase().database.embedded;

async function open(folder: string) {
  const db = await openEmbedded({ directory: folder, schema: "public" });
  onTestFinished(db.close);
  return db;
}

afterEach(() => vi.restoreAllMocks());

describe("an open database", () => {
  let folder: string;
  let db: Db;
  beforeAll(async () => {
    folder = prepared();
    db = await openEmbedded({ directory: folder, schema: "own" });
    await migrate(db);
    await db.script("create table counter (n int); insert into counter values (0)");
  });
  afterAll(() => db.close());
  const count = async () => (await db.query<{ n: number }>("select n from counter"))[0]!.n;

  test("takes and gives values as pg does", async () => {
    const texts = ["\ufeffa", 'b"\\', "NULL", "", null, "😀"];
    const at = new Date("2030-01-02T03:04:05.678Z");
    const rows = await db.query(
      `select $1::int8 as big, 1.50 as exact, $2::timestamptz as at, $3::bytea as bytes, $4::text[] as texts,
        $5::json::text as verbatim, $6::jsonb as parsed, $7::text as text`,
      [7, at, Buffer.from([0, 255]), texts, '{ "a" : "\\u0000" }', '{"a":[1]}', "\ufeffé"],
    );
    const bytes = Buffer.from([0, 255]);
    const verbatim = '{ "a" : "\\u0000" }';
    expect(rows).toStrictEqual([
      { big: "7", exact: "1.50", at, bytes, texts, verbatim, parsed: { a: [1] }, text: "\ufeffé" },
    ]);
  });

  test("refuses bad SQL as a server does, and answers the statements around it rightly", async () => {
    const answers = await Promise.all(
      [1, 0, 2, "FATAL: x\nPANIC: y", 5].map((n) => db.query("select 10 / $1::int as n", [n]).catch((error) => error)),
    );
    expect(answers).toMatchObject([
      [{ n: 10 }],
      { code: "22012", severity: "ERROR" },
      [{ n: 5 }],
      { code: "22P02" },
      [{ n: 2 }],
    ]);
    expect(isStatementRejected(answers[1])).toBe(true);
  });

  test("runs transactions one at a time, and lets nothing else into one that rolls back", async () => {
    const before = await count();
    const add = (fail: boolean) =>
      db.transaction(async (tx) => {
        const [row] = await tx.query<{ n: number }>("select n from counter");
        await tx.query("update counter set n = $1", [row!.n + 1]);
        if (fail) throw new Error("undo");
      });
    const bare = () => db.query("update counter set n = n + 1");
    await Promise.allSettled([add(false), add(true), bare(), add(false), add(true), bare(), add(true)]);
    expect(await count()).toBe(before + 4);
  });

  test("serves the stock checkpointer", async () => {
    const saver = new PostgresSaver(createPoolAdapter(db), undefined, { schema: "own" });
    const checkpoint = { ...emptyCheckpoint(), channel_values: { a: "é\0" }, channel_versions: { a: 1 } };
    const thread = { configurable: { thread_id: "t" } };
    const config = await saver.put(thread, checkpoint, { source: "input", step: -1, parents: {} }, { a: 1 });
    await saver.putWrites(config, [["a", { b: 1 }]], "task");
    expect(await saver.getTuple(thread)).toMatchObject({ checkpoint, pendingWrites: [["task", "a", { b: 1 }]] });
    expect(await migrate(db)).toEqual({ from: FORMAT, to: FORMAT });
  });

  test("syncs its log before it acknowledges each commit", async () => {
    const log = join(folder, "postgres/pg_wal");
    const synced: number[] = [];
    const fsync = fs.fsyncSync;
    vi.spyOn(fs, "fsyncSync").mockImplementation((file) => fsync(synced.push(fs.fstatSync(file).ino) && file));
    for (let commit = 0; commit < 20; commit++) {
      synced.length = 0;
      await db.query("update counter set n = n + 1");
      expect(fs.readdirSync(log).some((name) => synced.includes(fs.statSync(join(log, name)).ino))).toBe(true);
    }
  });

  test("gives the event loop a turn between statements", async () => {
    let turned = false;
    setImmediate(() => (turned = true));
    await count();
    expect(turned).toBe(true);
  });

  test("vacuums by itself", async () => {
    await Promise.all(Array.from({ length: VACUUM_EVERY_USES }, () => db.script("")));
    await count();
    expect(await db.query("select reltuples from pg_class where relname = 'counter'")).toEqual([{ reltuples: 1 }]);
  });

  test("hears notifications", async () => {
    const heard: string[] = [];
    db.listen("Own", (payload) => heard.push(payload));
    await db.query("select pg_notify('Own', 'hello')");
    expect(heard).toEqual(["hello"]);
  });

  test("is locked against a second open in this process, by any name", async () => {
    const alias = join(createTempDirectory(), "alias");
    fs.symlinkSync(folder, alias, "junction");
    for (const name of [folder, alias, folder]) {
      await expect(open(name)).rejects.toMatchObject({
        code: "database_locked",
        message: expect.not.stringContaining("\n"),
      });
    }
  });
});

test("kill -9 under load loses no acknowledged row, and leaves no lock", async () => {
  const folder = prepared();
  const acknowledged: string[] = [];
  for (let round = 0; round < 2; round++) {
    const writer = startProgram(process.execPath, [
      ...getTsxArguments(join(root, "test/server/store/embedded-writer.ts")),
      folder,
    ]);
    await expect.poll(() => writer.output.stdout.split("\n").length, { timeout: 50_000 }).toBeGreaterThan(200);
    await expect(open(folder)).rejects.toMatchObject({ code: "database_locked" });
    writer.child.kill("SIGKILL");
    acknowledged.push(...(await writer.ended).stdout.trim().split("\n"));
  }
  const rows = await (await open(folder)).query<{ id: string; half: string }>("select id, half from rows");
  const stored = new Set(rows.map((row) => row.id));
  expect(acknowledged.filter((id) => !stored.has(id))).toEqual([]);
  expect(rows.filter((row) => row.half !== "both")).toEqual([]);
}, 120_000);

test("makes a new folder at a long path, over what a killed first start left, and a copy of it opens", async () => {
  const folder = join(createTempDirectory(), "é ".repeat(40), "x".repeat(200));
  fs.mkdirSync(join(folder, "postgres.new"), { recursive: true });
  fs.writeFileSync(join(folder, "postgres.new/PG_VERSION"), "1");
  const db = await open(folder);
  await db.script("create table kept as select 1 as n");
  const copy = createTempDirectory();
  fs.cpSync(folder, copy, { recursive: true });
  expect(await (await open(copy)).query("select n from kept")).toEqual([{ n: 1 }]);
});

test("close finishes the work in hand, refuses more, and frees the folder", async () => {
  const folder = prepared();
  const db = await open(folder);
  const work = db.transaction((tx) => tx.script("create table kept as select 1 as n"));
  const closing = db.close();
  await expect(db.query("select 1")).rejects.toMatchObject({ code: "database_unavailable" });
  await Promise.all([work, closing]);
  expect(await (await open(folder)).query("select n from kept")).toEqual([{ n: 1 }]);
});

test("acknowledges nothing more once the disk has failed", async () => {
  const db = await open(prepared());
  vi.spyOn(fs, "fsyncSync").mockImplementationOnce(() => {
    throw Object.assign(new Error("EIO"), { code: "EIO" });
  });
  const unknown = { code: "database_unavailable", detail: expect.stringContaining("could not fsync") };
  await expect(db.script("create table first ()")).rejects.toMatchObject(unknown);
  await expect(db.script("create table second ()")).rejects.toMatchObject(unknown);
});

test("says in one line why a folder cannot be opened, and does not keep it locked", async () => {
  const folder = prepared();
  fs.writeFileSync(join(folder, "postgres/PG_VERSION"), "9\n");
  for (let attempt = 0; attempt < 2; attempt++) {
    await expect(open(folder)).rejects.toThrow(/^The embedded database in .* cannot be opened: .*incompatible.*URL\.$/);
  }
});

test("in memory it starts empty and writes no file, and once closed it lets the process end with its own exit code", async () => {
  const cwd = createTempDirectory();
  const program = join(createTempDirectory(), "program.mts");
  fs.writeFileSync(
    program,
    `import { openEmbedded } from ${JSON.stringify(join(root, "server/store/embedded/open.ts"))};
     process.exitCode = 7;
     for (const _ of ["first", "second"]) {
       const db = await openEmbedded({ directory: "memory://", schema: "public" });
       await db.script("create table t ()");
       await db.close();
     }
     console.log(process.getActiveResourcesInfo().includes("Timeout"));`,
  );
  expect(await startProgram(process.execPath, getTsxArguments(program), { cwd }).ended).toEqual({
    code: 7,
    stdout: "false\n",
    stderr: "",
  });
  expect(fs.readdirSync(cwd)).toEqual([]);
});
