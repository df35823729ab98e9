import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { review } from "countersign";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { computeEventHash } from "../../../../nodes/domain/request.js";
import { SealKey } from "../../../../server/services/audit/key.js";
import { adoptSeals, createNextSeal } from "../../../../server/services/audit/seal.js";
import { verifyAuditLog } from "../../../../server/services/audit/verify.js";
import { readEvents } from "../../../../server/store/requests.js";
import { createEmbeddedDatabase } from "../../../support/database.js";
import { key, startDesk } from "./support.js";

const listFaultCodes = (report) => [...new Set(report.faults.map(({ code }) => code))];

test("the audit log links what was shown, approved and executed", async () => {
  const { run, post, get, approve, until, seal } = await startDesk();
  const { request } = await run("desk", { args: { cents: 5 } });
  const record = async (as = "audit") => get(as, `/v1/requests/${request.id}/record`);
  expect((await record()).body).toMatchObject({ intact: true, shown: request.digest, approved: null, executed: null });

  const edited = (await post("ana", `/v1/requests/${request.id}/versions`, { version: 1, args: { cents: 4 } })).body;
  await approve(edited);
  await until(request, { outcome: "succeeded" });
  await seal();
  const { digest } = edited;
  expect((await record("bot")).body).toMatchObject({
    ...{ intact: true, faults: [], events: 5, shown: digest, approved: digest, executed: digest },
    sealed: { through: 5, keyed: true },
  });
  for (const outsider of ["otherBot", "fay", "stranger"]) expect((await record(outsider)).status).toBe(404);
});

test("a voided and replaced vote is not a fault", async () => {
  const { run, approve, until, people, db } = await startDesk({
    policy: () => review({ roles: ["reviewer"], quorum: 2 }),
  });
  const { request } = await run("desk", { args: { cents: 5 } });
  await approve(request, "ana");
  const { roles } = people.ana;
  people.ana.roles = [];
  await approve(request, "ben");
  await until(request, { status: "pending" });
  expect((await verifyAuditLog(db, key)).faults).toEqual([]);
  people.ana.roles = roles;
  await approve(request, "ana");
  await until(request, { outcome: "succeeded" });
  expect((await verifyAuditLog(db, key)).faults).toEqual([]);
});

describe("an attacker with database write access but no key", () => {
  let desk;
  let id;
  let anchor;
  beforeAll(async () => {
    desk = await startDesk({ keep: true });
    for (let round = 0; round < 3; round++) {
      const request = await desk.cycle();
      await desk.seal();
      if (round === 1) id = request.id;
    }
    const report = await verifyAuditLog(desk.db, key);
    expect(report).toMatchObject({ intact: true, keyed: true, requests: 3, events: 12, unsealed: 0 });
    anchor = report.anchor;
  });
  afterAll(() => desk.service.close());

  /** The fault codes reported after a change, which is then rolled back. */
  async function after(change, given?) {
    let report;
    const undone = new Error("undone");
    const work = desk.db.transaction(async (tx) => {
      await (typeof change === "string" ? tx.script(change.replaceAll(":id", `'${id}'`)) : change(tx));
      report = await verifyAuditLog(tx, key, given);
      throw undone;
    });
    await expect(work).rejects.toBe(undone);
    return report;
  }
  const event = (seq, set) => `update {schema}.events set ${set} where request_id = :id and seq = ${seq};`;
  const request = (set) => `update {schema}.requests set ${set} where id = :id;`;
  const drop = (table, where = "request_id = :id") => `delete from {schema}.${table} where ${where};`;
  const dropRequest = drop("events") + drop("versions") + drop("requests", "id = :id");
  const LAST = "(select max(number) from {schema}.seals)";
  const dropLastSeal = drop("sealed", `seal = ${LAST}`) + drop("seals", `number = ${LAST}`);
  const rewind = `update {schema}.seal_head h set number = s.number, hash = s.hash, sealed_below = '0'
    from {schema}.seals s where s.number = ${LAST};`;

  test.each([
    ["changes who approved", event(2, "body = replace(body, 'ana', 'ben')"), "event_changed"],
    ["changes a note", event(2, "content = replace(content, 'right', 'wrong')"), "event_changed"],
    ["removes a note", event(2, "content = null"), "event_changed"],
    ["garbles an event", event(3, "body = '{'"), "event_changed"],
    ["swaps two events", event(2, "seq = 9") + event(3, "seq = 2") + event(9, "seq = 3"), "event_changed"],
    ["drops an event", drop("events", "request_id = :id and seq = 2"), "event_missing"],
    ["drops the last event", drop("events", "request_id = :id and seq = 4") + request("seq = 3"), "event_missing"],
    [
      "changes the arguments",
      `update {schema}.versions set body = replace(body, '"cents":5', '"cents":6') where request_id = :id`,
      "version_changed",
    ],
    ["drops the version", drop("versions"), "version_changed"],
    ["changes the outcome", request("outcome = 'failed'"), "request_changed"],
    ["changes the result", request("content = replace(content, 'effect-', 'other-')"), "request_changed"],
    ["changes the vote", request("state = replace(state, '\"ana\"', '\"ben\"')"), "request_changed"],
    ["drops the vote", request("state = jsonb_set(state::jsonb, '{votes}', '[]')"), "request_changed"],
    ["drops the decider", request("state = state::jsonb - 'decided'"), "request_changed"],
    ["changes the provider's id", request(`content = content::jsonb || '{"providerId":"x"}'`), "request_changed"],
    ["garbles the request", request("state = '', content = ''"), "request_changed"],
    ["hides it in another tenant", request("tenant = 'elsewhere'"), "event_changed"],
    ["drops the request", dropRequest, "request_missing"],
  ])("%s", async (_, change, code) => {
    const report = await after(change);
    expect(report.intact).toBe(false);
    expect(report.faults).toContainEqual(expect.objectContaining({ code, requestId: id }));
    expect(report.faults.filter(({ requestId }) => requestId !== id)).toEqual([]);
  });

  test.each([
    ["drops the request and its place in the seals", dropRequest + drop("sealed"), "seal_changed"],
    ["backdates a seal", "update {schema}.seals set at = at - interval '1 day' where number = 2", "seal_changed"],
    ["drops the first seal", drop("sealed", "seal = 1") + drop("seals", "number = 1"), "seal_missing"],
    ["drops a seal in the middle", drop("seals", "number = 2"), "seal_missing"],
    ["drops the last seal", dropLastSeal, "seal_missing"],
    ["drops the last seal and rewinds the head", dropLastSeal + rewind, "seal_missing"],
    ["drops the head", drop("seal_head", "true"), "seal_missing"],
  ])("%s", async (_, change, code) => {
    expect(listFaultCodes(await after(change))).toEqual([code]);
  });

  test("changes an event and recomputes the whole chain", async () => {
    const report = await after(async (tx) => {
      let head = "";
      for (const { content: _, ...stored } of await readEvents(tx, id)) {
        const forged = { ...stored, at: stored.at - 1000 };
        head = computeEventHash(id, head, forged);
        const sql = "update {schema}.events set body = $3 where request_id = $1 and seq = $2";
        await tx.query(sql, [id, forged.seq, JSON.stringify({ ...forged, hash: head })]);
        await tx.query("update {schema}.requests set state = replace(state, $1, $2)", [stored.hash, head]);
      }
    });
    expect(report.faults).toEqual([expect.objectContaining({ code: "event_changed", requestId: id })]);
  });

  test("rewinds the head, and lets the service seal again", async () => {
    const report = await after(async (tx) => {
      await tx.script(dropLastSeal + rewind);
      expect((await createNextSeal(tx, key)).seal).toBeDefined();
    });
    expect(listFaultCodes(report)).toEqual(["seal_missing"]);
  });

  const startOver = (by) => async (tx) => {
    await tx.script(`${drop("sealed", "true")} ${drop("seals", "true")} ${drop("seal_head", "true")}
      insert into {schema}.seal_head default values`);
    await createNextSeal(tx, by);
  };

  test("recreates all seals, with no key or with another", async () => {
    for (const other of [new SealKey(), new SealKey("another")]) {
      expect(listFaultCodes(await after(startOver(other)))).toEqual(["other_key"]);
    }
  });

  test("deletes the seals and lets the service reseal, which only an anchor detects", async () => {
    expect((await after(startOver(key))).intact).toBe(true);
    expect(listFaultCodes(await after(startOver(key), anchor))).toEqual(["seal_missing"]);
    expect((await after("select", anchor)).intact).toBe(true);
  });
});

test("a new key adopts the seals that were made without it, and then protects them", async () => {
  const { cycle, service, stored } = await startDesk({ auditKey: "an earlier key, of at least 32 characters" });
  await cycle();
  await service.close();
  const next = await startDesk({ stored });
  expect(await verifyAuditLog(next.db, key)).toMatchObject({ unsealed: 0, faults: [{ code: "other_key" }] });
  await adoptSeals(next.db, key);
  expect((await verifyAuditLog(next.db, key)).faults).toEqual([]);
  await next.db.query("update {schema}.seals set at = at - interval '1 day' where number = 1");
  expect(listFaultCodes(await verifyAuditLog(next.db, key))).toEqual(["seal_changed"]);
});

test("by default the embedded database seals automatically, with a private key beside its data", async () => {
  const stored = createEmbeddedDatabase();
  const { cycle, get, db } = await startDesk({ stored, auditKey: undefined });
  const { id } = await cycle();
  await expect
    .poll(async () => (await get("audit", `/v1/requests/${id}/record`)).body.sealed)
    .toMatchObject({ through: 4, keyed: true });
  const file = join(stored.database.embedded, "audit.key");
  expect(statSync(file).mode & 0o077).toBe(0);
  expect((await verifyAuditLog(db, new SealKey(readFileSync(file, "utf8").trim()))).faults).toEqual([]);
});

test("a short key is refused", async () => {
  await expect(startDesk({ auditKey: "secret" })).rejects.toThrow(/auditKey: .*at least 32/);
});
