import { START, StateGraph } from "@langchain/langgraph";
import { accepted, allow, deny, review } from "countersign";
import { expect, onTestFinished, test } from "vitest";
import { Options } from "../../../../server/options.js";
import { verifyAuditLog } from "../../../../server/services/audit/verify.js";
import { advanceClock } from "../../../../server/store/testing.js";
import { CallState, createRecordingAction } from "../../../support/service.js";
import { startInbox } from "../../../support/smtp.js";
import { createLatch } from "../operations/support.js";
import { key, startDesk } from "./support.js";

const WHO = "zelda";
const DAY = 24 * 60 * 60 * 1000;

/** The tables in which any column contains `text`, as text or bytes. */
async function findTablesContaining(db, text) {
  const found = [];
  for (const { tablename } of await db.query("select tablename from pg_tables where schemaname = $1", [db.schema])) {
    const sql = `select from {schema}.${tablename} whole where strpos(whole::text, $1) + strpos(whole::text, $2) > 0`;
    if ((await db.query(sql, [text, Buffer.from(text).toString("hex")])).length) found.push(tablename);
  }
  return found.sort();
}

test("erasing a subject leaves no trace in any table, while the audit log verifies and every route responds", async () => {
  const inbox = await startInbox();
  onTestFinished(() => inbox.close());
  const notify = createRecordingAction({ name: "notify" });
  const broken = new StateGraph(CallState).addNode("fail", ({ args }) => Promise.reject(new Error(`No ${args.name}`)));
  const desk = await startDesk({
    graphs: { broken: broken.addEdge(START, "fail").compile() },
    actions: [notify],
    action: {
      resolve: (args) => ({ ...args, account: `${args.name}-account` }),
      preview: ({ name }) => ({ owner: name }),
      display: ({ name }) => ({ title: `Refund ${name}` }),
      execute: ({ name }) => ({ id: `paid-${name}` }),
    },
    policy: ({ args: { cents, name } }) => {
      if (cents === 1) return allow({ budgets: [{ key: name, amount: 1, limit: 9, window: "1d" }] });
      return cents === 2 ? deny(`Not ${name}`) : review({ roles: ["reviewer"], reason: `It is for ${name}` });
    },
    email: { smtp: inbox.url, from: "gate@example.com" },
    publicUrl: "http://localhost",
  });
  const { run, post, get, approve, service, db } = desk;
  const about = { subject: WHO, metadata: { customer: WHO } };
  const start = (cents, graph = "desk") => run(graph, { args: { cents, name: WHO } }, about);

  const edited = await start(5);
  const edit = { version: 1, args: { cents: 4, name: WHO }, note: `Less for ${WHO}` };
  await expect.poll(() => inbox.messages.length).toBeGreaterThan(0);
  await approve((await post("ana", `/v1/requests/${edited.request.id}/versions`, edit)).body, "ana", { reason: WHO });
  await service.wait(edited.id);
  const fork = (await post("bot", `/v1/threads/${edited.id}/fork`)).body;
  await service.wait(fork.id);
  await post("bot", `/v1/threads/${fork.id}/cancel`, { reason: `${WHO} left` });
  await Promise.all([start(1), start(2), start(3, "broken").catch(() => {})]);
  const call = { action: "notify", args: { cents: 3, name: WHO }, subject: WHO, context: { request: `I am ${WHO}` } };
  const propose = () => post("bot", "/v1/requests", call, { "idempotency-key": "once" });
  const proposed = (await propose()).body;
  await desk.deny(proposed, "ana", { reason: WHO, note: WHO });
  await service.wait(proposed.threadId);
  const other = await desk.cycle({ name: "link" }, { subject: "link" });
  await desk.seal();
  expect(await findTablesContaining(db, WHO)).toEqual(
    expect.arrayContaining(["checkpoint_blobs", "checkpoint_writes", "events", "requests", "threads", "versions"]),
  );
  const requests = (await get("audit", `/v1/requests?subject=${WHO}`)).body.items;
  const threads = (await get("audit", `/v1/threads?subject=${WHO}`)).body.items;

  for (const as of ["ana", "audit", "bot"]) expect((await post(as, "/v1/erasures", { subject: WHO })).status).toBe(403);
  expect((await post("stranger", "/v1/erasures", { subject: WHO })).body).toEqual({
    threads: 0,
    requests: 0,
    open: [],
  });
  expect((await post("admin", "/v1/erasures", { subject: WHO })).body).toEqual({ threads: 6, requests: 5, open: [] });

  expect(await findTablesContaining(db, WHO)).toEqual([]);
  expect(await db.query("select from {schema}.outbox where request_id <> $1", [other.id])).toEqual([]);
  await desk.seal();
  expect(await verifyAuditLog(db, key)).toMatchObject({ faults: [], requests: 6, erased: 5, unsealed: 0 });
  expect(await desk.read(other)).toMatchObject({ args: { name: "link" }, result: { id: "paid-link" } });

  for (const { id, status, outcome, digest } of requests) {
    expect(await desk.read({ id })).toMatchObject({ erased: true, status, outcome, digest });
    expect((await desk.events({ id })).at(-1)).toMatchObject({ type: "erased", actor: "admin" });
    expect((await get("bot", `/v1/requests/${id}/record`)).body).toMatchObject({ intact: true, shown: digest });
  }
  const { paths } = (await get("bot", "/openapi.json")).body;
  const readable = Object.keys(paths).filter((path) => paths[path].get && !/(stream|html|csv)$/.test(path));
  for (const [kind, erased] of Object.entries({ requests, threads })) {
    for (const path of readable.filter((one) => one.startsWith(`/v1/${kind}`))) {
      for (const { id } of erased) {
        const responses = await Promise.all(["bot", "admin"].map((as) => get(as, path.replace("{id}", id))));
        expect(responses.map(({ status }) => status).sort()[0], path).toBe(200);
        expect(responses.filter(({ status }) => status >= 500)).toEqual([]);
      }
    }
  }
  expect((await post("bot", `/v1/threads/${edited.id}/fork`)).body.code).toBe("unknown_checkpoint");
  expect((await propose()).status).toBeLessThan(500);
  expect((await get("audit", "/v1/requests")).body.items).toHaveLength(6);
  expect((await post("bot", `/v1/threads/${edited.id}/input`, { input: {} })).body.code).toBe("thread_erased");
  expect((await get("bot", `/v1/threads/${edited.id}`)).body.can.input).toBe(false);
});

test.each([
  ["succeeded", { id: WHO }],
  ["unknown", accepted(WHO)],
])(
  "a provider response that arrives after the erasure leaves the outcome %s, and no content",
  async (outcome, answer) => {
    const late = createLatch();
    const action = { timeout: 100, execute: () => late.promise.then(() => answer) };
    const { run, post, approve, until, service, db } = await startDesk({ action });
    const { id, request } = await run("desk", { args: { cents: 1 } }, { subject: WHO });
    await approve(request);
    const settle = (as) => post("ana", `/v1/requests/${request.id}/resolution`, { outcome: as, note: `About ${WHO}` });
    await expect.poll(async () => (await settle("failed")).status).toBe(200);
    await service.wait(id);
    expect((await post("admin", "/v1/erasures", { subject: WHO })).body.requests).toBe(1);

    late.release();
    await until(request, { outcome, erased: true });
    if (outcome === "unknown") expect((await settle("succeeded")).status).toBe(200);
    expect(await findTablesContaining(db, WHO)).toEqual([]);
    expect((await verifyAuditLog(db, key)).faults).toEqual([]);
  },
);

test("a thread that still waits, or has an unknown outcome, is reported and not erased", async () => {
  const { run, post, approve, until, read } = await startDesk({
    action: { execute: () => Promise.reject(new Error()) },
  });
  const [waiting, doubtful] = [
    await run("desk", { args: { cents: 1 } }, { subject: WHO }),
    await run("desk", { args: { cents: 2 } }, { subject: WHO }),
  ];
  await approve(doubtful.request);
  await until(doubtful.request, { outcome: "unknown" });
  await post("bot", `/v1/threads/${doubtful.id}/cancel`);
  const erase = async () => (await post("admin", "/v1/erasures", { subject: WHO })).body;
  expect(await erase()).toEqual({ threads: 0, requests: 0, open: [waiting.id, doubtful.id] });
  expect((await read(doubtful.request)).args).toEqual({ cents: 2 });

  await post("bot", `/v1/threads/${waiting.id}/cancel`);
  await post("ana", `/v1/requests/${doubtful.request.id}/resolution`, { outcome: "succeeded", note: "Found it" });
  expect(await erase()).toEqual({ threads: 2, requests: 2, open: [] });
});

test("an erasure hides no change, made before it or after", async () => {
  const { cycle, post, db } = await startDesk();
  const [before, after] = [await cycle({}, { subject: WHO }), await cycle({}, { subject: WHO })];
  const change = ({ id }) =>
    db.query(`update {schema}.versions set body = replace(body, 'purchase', 'read') where request_id = $1`, [id]);
  await change(before);
  await post("admin", "/v1/erasures", { subject: WHO });
  await change(after);
  expect((await verifyAuditLog(db, key)).faults).toMatchObject([
    { requestId: before.id, code: "request_changed" },
    { requestId: after.id, code: "version_changed" },
  ]);
});

test("retention erases what ended long ago, and nothing that is recent or open", async () => {
  const policy = () => review({ roles: ["reviewer"], expiresIn: "1y" });
  const before = await startDesk({ policy });
  const endedLate = await before.run("desk", { args: { cents: 1 } });
  const open = await before.run("desk", { args: { cents: 2 } });
  const old = await before.cycle({ name: WHO });
  await advanceClock(before.db, 40 * DAY);
  await before.parts.clock.sync(before.db);
  await before.approve(endedLate.request);
  await before.service.wait(endedLate.id);
  await before.service.close();

  const { until, read, run, db } = await startDesk({ stored: before.stored, policy, retention: "30d" });
  // Threads are processed in creation order, so the others have been checked by then.
  await until(old, { erased: true, outcome: "succeeded" });
  expect(await findTablesContaining(db, WHO)).toEqual([]);
  for (const { request } of [endedLate, open]) expect((await read(request)).args).toEqual(request.args);
  expect(await verifyAuditLog(db, key)).toMatchObject({ faults: [], erased: 1 });
  // It had no subject, so it can continue, from an empty state.
  expect((await run("desk", { args: { cents: 9 } }, { threadId: old.threadId })).status).toBe("waiting");
});

test("a retention that may be meant as days or months is refused", () => {
  const read = (retention) => Options.safeParse({ retention }).data?.retention;
  for (const unclear of [90, "90", "6m", " 18 M "]) expect(read(unclear)).toBeUndefined();
  expect(["90d", "10 minutes"].map(read)).toEqual([90 * DAY, 600_000]);
});
