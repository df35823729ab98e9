import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { computeEventHash } from "../../../../nodes/domain/request.js";
import { AuditEvent } from "../../../../server/common/schemas/audit.js";
import { exportAuditLog } from "../../../../server/services/audit/export.js";
import { verifyAuditLog } from "../../../../server/services/audit/verify.js";
import { appendOperation } from "../../../../server/store/operations.js";
import { failingGraph, questionGraph } from "../../../support/thread-graphs.js";
import { follow, key, startDesk } from "./support.js";

const call = { args: { cents: 5 } };
const graphs = { question: questionGraph, failing: failingGraph };
const listEvents = async ({ get }, id, as = "audit") => (await get(as, `/v1/threads/${id}/events`)).body.items;

test("each operation on a thread records its actor and reason, and a refused one records nothing", async () => {
  const desk = await startDesk({ graphs });
  const { run, post, service } = desk;

  const question = await run("question", call);
  const interruptId = question.interrupts[0].id;
  expect((await post("bot", `/v1/threads/${question.id}/resume`, { interruptId: "other", value: 1 })).status).toBe(409);
  await post("bot", `/v1/threads/${question.id}/resume`, { interruptId, value: "eu", reason: "Asked the user" });
  expect(await listEvents(desk, question.id)).toMatchObject([
    {
      type: "thread.resumed",
      actor: "bot",
      facts: { interruptId, channel: "http" },
      content: { reason: "Asked the user" },
    },
  ]);

  const failed = await run("failing", call);
  await post("admin", `/v1/threads/${failed.id}/retry`, { reason: "Deployed a fix" });
  expect(await listEvents(desk, failed.id)).toMatchObject([
    {
      type: "thread.retried",
      actor: "admin",
      facts: { errorCode: "graph_error" },
      content: { reason: "Deployed a fix" },
    },
  ]);

  const { id } = await run("desk", call);
  await post("bot", `/v1/threads/${id}/input`, { input: call, onPending: "cancel", reason: "New amount" });
  await service.wait(id);
  const forkId = (await post("admin", `/v1/threads/${id}/fork`, { reason: "Try again" })).body.id;
  for (const reason of ["Duplicate", "Repeated"]) await post("admin", `/v1/threads/${id}/cancel`, { reason });
  expect(await listEvents(desk, id)).toMatchObject([
    { seq: 1, type: "thread.superseded", actor: "bot", content: { reason: "New amount" } },
    { seq: 2, type: "thread.forked", actor: "admin", facts: { forkId } },
    { seq: 3, type: "thread.cancelled", actor: "admin", content: { reason: "Duplicate" } },
  ]);
  expect(await listEvents(desk, forkId)).toMatchObject([
    { type: "thread.created_by_fork", actor: "admin", facts: { sourceThreadId: id }, content: { reason: "Try again" } },
  ]);
  expect(await service.wait(forkId)).toMatchObject({ status: "waiting", forkedFrom: { threadId: id, by: "admin" } });

  const reasonsForAgent = (await listEvents(desk, id, "bot")).map(({ content }) => content?.reason);
  expect(reasonsForAgent).toEqual(["New amount", undefined, undefined]);
  for (const as of ["otherBot", "stranger"]) expect((await desk.get(as, `/v1/threads/${id}/events`)).status).toBe(404);
});

test("an operation whose event cannot be stored changes nothing", async () => {
  const { run, post, db, service } = await startDesk();
  const { id } = await run("desk", call);
  await db.script("alter table {schema}.operation_chains add check (kind <> 'thread')");
  expect((await post("bot", `/v1/threads/${id}/cancel`)).status).toBe(500);
  expect(await service.wait(id)).toMatchObject({ status: "waiting", requests: [{ status: "pending" }] });
});

test("a reason is hidden from an auditor where the thread has a sensitive value", async () => {
  const desk = await startDesk({ action: { sensitive: ["cents"] } });
  const { id } = await desk.run("desk", { args: { cents: 987654 } });
  await desk.post("admin", `/v1/threads/${id}/cancel`, { reason: "987654 is too much" });
  const events = await listEvents(desk, id);
  expect(events).toHaveLength(1);
  expect(JSON.stringify(events)).not.toContain("987654");
});

const appendKeyEvent = (db, targetId, type = "key.created", tenant = "") =>
  db.transaction((tx) => appendOperation(tx, { tenant, type, targetId, actor: "admin", channel: "http" }));

test("verification detects a changed or deleted operation", async () => {
  const { db, seal, run, post } = await startDesk({ graphs });
  await post("admin", `/v1/threads/${(await run("question", call)).id}/cancel`, { reason: "Duplicate" });
  await Promise.all(["key.created", "key.updated", "key.revoked"].map((type) => appendKeyEvent(db, "k1", type)));
  await seal();
  expect(await verifyAuditLog(db, key)).toMatchObject({ faults: [], requests: 0, operations: 4, unsealed: 0 });

  for (const [sql, code] of [
    ["update {schema}.events set body = replace(body, 'admin', 'ana')", "event_changed"],
    ["update {schema}.events set content = replace(content, 'Duplicate', 'Fraud')", "event_changed"],
    ["update {schema}.events set content = null", "event_changed"],
    ["update {schema}.operation_chains set tenant = 'elsewhere'", "event_changed"],
    ["update {schema}.operation_chains set target_id = 'k2'", "event_changed"],
    ["delete from {schema}.events where seq = 2", "event_missing"],
    [
      "delete from {schema}.events where seq = 3; update {schema}.operation_chains set seq = least(seq, 2)",
      "event_missing",
    ],
    ["delete from {schema}.events; delete from {schema}.operation_chains", "request_missing"],
    ["delete from {schema}.events; delete from {schema}.operation_chains; delete from {schema}.sealed", "seal_changed"],
  ]) {
    const rolledBack = db.transaction(async (tx) => {
      await tx.script(sql);
      throw await verifyAuditLog(tx, key);
    });
    await expect(rolledBack, sql).rejects.toMatchObject({
      intact: false,
      faults: expect.arrayContaining([expect.objectContaining({ code })]),
    });
  }
});

test("the feed and the export hold operations in the shape of other events, without their reasons", async () => {
  const desk = await startDesk({ graphs });
  const { id } = await desk.run("question", call);
  await desk.post("admin", `/v1/threads/${id}/cancel`, { reason: "private" });
  await appendKeyEvent(desk.db, "k1");
  await desk.seal();
  const { items } = await follow(desk, { limit: 1 });
  expect(items.toSorted((a, b) => a.type.localeCompare(b.type))).toMatchObject([
    { type: "key.created", threadId: "", facts: { keyId: "k1" } },
    { type: "thread.cancelled", threadId: id },
  ]);
  for (const { requestId, seq, at, type, version, digest, actor, facts, contentDigest, hash } of items.map((item) =>
    AuditEvent.parse(item),
  )) {
    expect(
      computeEventHash(requestId, "", { seq, at: Date.parse(at), type, version, digest, actor, facts, contentDigest }),
    ).toBe(hash);
  }
  const exported = await text(exportAuditLog(desk.db, { format: "jsonl" }));
  expect(exported.match(/.+/g).map((line) => JSON.parse(line))).toEqual(expect.arrayContaining(items));
  expect(exported).not.toContain("private");
  expect((await follow(desk, { as: "stranger" })).items).toEqual([]);
});

test("erasure removes the reasons of a thread and its fork, and the log still verifies", async () => {
  const desk = await startDesk();
  const { id } = await desk.run("desk", call, { subject: "customer" });
  const forkId = (await desk.post("admin", `/v1/threads/${id}/fork`, { reason: "private" })).body.id;
  await desk.service.wait(forkId);
  for (const threadId of [id, forkId])
    await desk.post("admin", `/v1/threads/${threadId}/cancel`, { reason: "private" });
  await desk.seal();
  expect((await desk.post("admin", "/v1/erasures", { subject: "customer" })).body).toMatchObject({ threads: 2 });
  expect(JSON.stringify(await desk.db.query("select * from {schema}.events"))).not.toMatch(/private|salt/);
  expect((await listEvents(desk, id)).at(-1)).toMatchObject({ type: "thread.erased", actor: "admin" });
  expect((await verifyAuditLog(desk.db, key)).faults).toEqual([]);
});

test("admins and auditors page through their own tenant's account and key changes, newest first", async () => {
  const { db, get } = await startDesk();
  for (const type of ["key.created", "key.updated", "key.revoked"]) await appendKeyEvent(db, "k1", type);
  await appendKeyEvent(db, "k2", "key.created", "elsewhere");
  const first = (await get("audit", "/v1/audit/access?limit=2")).body;
  const second = (await get("admin", `/v1/audit/access?limit=2&cursor=${first.cursor}`)).body;
  expect([...first.items, ...second.items].map(({ type }) => type)).toEqual([
    "key.revoked",
    "key.updated",
    "key.created",
  ]);
  expect(second.cursor).toBeNull();
  expect((await get("audit", "/v1/audit/access?targetId=k2")).body.items).toEqual([]);
  expect((await get("audit", "/v1/audit/access?cursor=7")).status).toBe(400);
  for (const as of ["ana", "bot"]) expect((await get(as, "/v1/audit/access")).status).toBe(403);
});
