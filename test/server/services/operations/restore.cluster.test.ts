import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { START, StateGraph } from "@langchain/langgraph";
import { allow, gated, review } from "countersign";
import { afterAll, beforeAll, expect, test } from "vitest";
import { recordAttemptOutcome } from "../../../../nodes/domain/outcome.js";
import { verifyAuditLog } from "../../../../server/services/audit/verify.js";
import { declareRestore, dismissRestore, readOrigin } from "../../../../server/store/origin.js";
import { type Cluster, startCluster } from "../../../support/cluster.js";
import { createTempDirectory, generateSchemaName } from "../../../support/database.js";
import { CallState, createRecordingAction } from "../../../support/service.js";
import { follow, key, startDesk } from "../audit/support.js";
import { advancePastAttemptTimeout, createLatch, createMockProvider, listEventTypes } from "./support.js";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ settings: { fsync: "off" } });
});
afterAll(() => cluster.remove());

const tool = (name, args, input?) =>
  execFileSync(join(cluster.bin, name), ["-d", cluster.url, ...args], { input, stdio: "pipe" });
const open = (options) => startDesk({ stored: { database: cluster.url, schema: generateSchemaName() }, ...options });
const ask = async ({ run }, cents = 5) => (await run("desk", { args: { cents } })).request;

/** Backs up a running service. The returned function stops it, restores the backup and starts a new one. */
function backUp({ stored, service }, options) {
  const dump = tool("pg_dump", ["--format=custom", "--schema", stored.schema]);
  return async (meanwhile = "select") => {
    await service.close();
    tool("psql", ["-c", `drop schema ${stored.schema} cascade`]);
    tool("pg_restore", ["--single-transaction"], dump);
    tool("psql", ["-c", meanwhile]);
    return open({ ...options, stored });
  };
}

test("after pg_dump and pg_restore, reconciliation skips calls that were executed, and executes the rest", async () => {
  const { keys, action } = createMockProvider();
  const before = await open({ action });
  const [ran, edited, untouched] = [await ask(before), await ask(before), await ask(before)];
  const restore = backUp(before, { action });
  await before.approve(ran);
  await before.approve(
    (await before.post("ana", `/v1/requests/${edited.id}/versions`, { version: 1, args: { cents: 4 } })).body,
  );
  await expect.poll(() => keys).toHaveLength(2);
  await before.seal();
  const { cursor } = await follow(before);

  const after = await restore();
  await advancePastAttemptTimeout(after);
  for (const request of [ran, edited, untouched]) await after.approve(request);
  await after.until(ran, { outcome: "succeeded", result: { found: true }, attempts: [] });
  await after.until(untouched, { outcome: "succeeded" });
  expect(await listEventTypes(after, untouched)).toEqual([
    "proposed",
    "approved",
    "unknown",
    "cleared",
    "claimed",
    "finished",
  ]);
  expect((await after.service.wait(ran.threadId)).values).toMatchObject({ end: { outcome: "succeeded" } });
  // It was executed as a version that the backup lacks, so a reviewer must settle it.
  expect(await after.read(edited)).toMatchObject({ outcome: "unknown" });
  expect(keys.toSorted()).toEqual([`${ran.id}-v1`, `${edited.id}-v2`, `${untouched.id}-v1`]);

  expect(await listEventTypes(after, await after.cycle())).toEqual(["proposed", "approved", "claimed", "finished"]);
  await after.seal();
  expect(await verifyAuditLog(after.db, key)).toMatchObject({ faults: [], unsealed: 0 });
  expect((await after.get("audit", `/v1/audit/feed?cursor=${cursor}`)).body.code).toBe("cursor_lost");
});

test("without `reconcile`, a reviewer settles the outcome", async () => {
  const { keys, action } = createMockProvider({ canReconcile: false });
  const before = await open({ action });
  const [ran, untouched, denied] = [await ask(before), await ask(before), await ask(before)];
  const restore = backUp(before, { action });
  await before.approve(ran);
  await before.until(ran, { outcome: "succeeded" });

  // Simulates a dump from a server with much higher transaction ids.
  const { schema } = before.stored;
  const after = await restore(
    `update ${schema}.events set xid = '900000000'; update ${schema}.seal_head set sealed_below = '900000000'`,
  );
  for (const [request, outcome] of [
    [ran, "succeeded"],
    [untouched, "failed"],
  ]) {
    await after.approve(request);
    await after.until(request, { outcome: "unknown", error: expect.stringContaining("restored") });
    expect(keys).toHaveLength(1);
    await after.post("ana", `/v1/requests/${request.id}/resolution`, { outcome, note: "I looked" });
    expect((await after.service.wait(request.threadId)).values).toMatchObject({ end: { outcome: "succeeded" } });
  }
  expect(keys).toEqual([`${ran.id}-v1`, `${untouched.id}-v1`]);
  await after.deny(denied);
  expect((await after.service.wait(denied.threadId)).values.end.reason).toContain("may have run before");
  await after.seal();
  expect(await verifyAuditLog(after.db, key)).toMatchObject({ faults: [], unsealed: 0 });
});

test("a call in flight when its claim was lost is not marked as failed", async () => {
  const { keys, action: quick } = createMockProvider();
  const [arrival, begun] = [createLatch(), createLatch()];
  let asked = 0;
  const action = {
    execute: (...given) =>
      Promise.resolve(begun.release()).then(() => arrival.promise.then(() => quick.execute(...given))),
    reconcile: (...given) => ++asked && quick.reconcile(...given),
  };
  const before = await open({ action });
  const request = await ask(before);
  const restore = backUp(before, { action });
  await before.approve(request);
  await begun.promise;
  await before.service.close({ timeout: 1 });

  const after = await restore();
  await after.approve(request);
  await expect.poll(() => asked).toBeGreaterThan(1);
  arrival.release();
  await after.until(request, { outcome: "succeeded", attempts: [] });
  expect(keys).toHaveLength(1);
});

test("the result of a claim lost in a failover does not overwrite another attempt", () => {
  const request = { outcome: "executing", attempts: [{ token: "since" }] };
  expect(recordAttemptOutcome(request, { token: "lost" }, { outcome: "failed" }, 0).request).toBe(request);
});

test("a database created from a template is detected as restored", async () => {
  const at = (name) => Object.assign(new URL(cluster.url), { pathname: name }).href;
  const schema = generateSchemaName();
  tool("psql", ["-c", "create database original"]);
  await (await open({ stored: { database: at("original"), schema } })).service.close();
  tool("psql", ["-c", "create database copy template original"]);
  const { db } = await open({ stored: { database: at("copy"), schema } });
  expect((await readOrigin(db)).restoredAt).not.toBeNull();
});

test("a role that cannot read the timeline detects no restore from another role's origin row", async () => {
  const { db, stored } = await open({});
  await db.script(`create role plain; grant all on schema {schema} to plain;
    grant all on all tables in schema {schema} to plain; revoke all on function pg_control_system from public`);
  for (const role of ["plain", "none"]) {
    const origin = await db.transaction(async (tx) => {
      await tx.script(`update ${stored.schema}.origin set server_started = 'epoch', written_by = default`);
      await tx.script(`set local role ${role}`);
      return readOrigin(tx);
    });
    expect(origin).toMatchObject({ restoredAt: null, seesTimeline: role === "none" });
  }
});

test.each([
  ["allows", allow()],
  ["reviews", review({ roles: ["reviewer"], reason: "It is a receipt." })],
])("a person is warned of a later call that the policy %s, until the thread's next turn", async (_, ruling) => {
  const [pay, receipt] = [
    createRecordingAction({ name: "pay", ...createMockProvider().action }),
    createRecordingAction({ name: "receipt" }),
  ];
  const step = (action) => gated(action, { args: (state) => state.args, update: (end) => ({ end }) });
  const both = new StateGraph(CallState).addSequence({ pay: step(pay), receipt: step(receipt) }).addEdge(START, "pay");
  const options = {
    graphs: { both: both.compile() },
    policy: ({ action }) => (action === "receipt" ? ruling : undefined),
  };
  const before = await open(options);
  const { id, request } = await before.run("both", { args: { cents: 5 } });
  const restore = backUp(before, options);
  await before.approve(request);
  for (const next of (await before.service.wait(id)).requests) await before.approve(next);
  await before.service.wait(id);

  const after = await restore();
  await after.approve(request);
  await after.until(request, { outcome: "succeeded" });
  const [again] = (await after.service.wait(id)).requests;
  expect(again).toMatchObject({
    action: "receipt",
    status: "pending",
    ruling: { reason: expect.stringContaining("restored") },
  });
  await after.deny(again);
  await after.service.wait(id);
  expect([pay.effects.length, receipt.effects.length]).toEqual([1, 1]);

  await after.approve((await after.run("both", { args: { cents: 6 } }, { threadId: id })).request);
  for (const next of (await after.service.wait(id)).requests) {
    expect(next.ruling.reason).toBe("It is a receipt.");
    await after.approve(next);
  }
  expect((await after.service.wait(id)).status).toBe("done");
  expect(receipt.effects).toHaveLength(2);
});

test("an operator can dismiss a restore that lost nothing, and declare one that cannot be detected", async () => {
  const before = await open({});
  const [first, second] = [await ask(before), await ask(before)];
  const after = await backUp(before, {})();
  await dismissRestore(after.db);
  await after.approve(first);
  await after.until(first, { outcome: "succeeded" });
  await declareRestore(after.db);
  await after.approve(second);
  await after.until(second, { outcome: "unknown" });
  expect(after.refund.effects).toHaveLength(1);
});

test("a restart, a crash and a rewrite of the tables are no restore, but a recovery under a running service is", async () => {
  const desk = await open({});
  const [first, lost] = [await ask(desk), await ask(desk)];
  const approve = (request) => expect.poll(async () => (await desk.approve(request)).status).toBe(200);
  await desk.db.script("vacuum (full, freeze) {schema}.origin, {schema}.requests");
  await cluster.restart("immediate");
  await cluster.stop();
  const copy = join(createTempDirectory(), "data");
  execFileSync("cp", ["-a", cluster.folder, copy]);
  await cluster.start();
  for (const request of [first, lost]) await approve(request);
  for (const request of [first, lost]) await desk.until(request, { outcome: "succeeded" });
  expect(await readOrigin(desk.db)).toMatchObject({ restoredAt: null, seesTimeline: true });

  await cluster.stop();
  rmSync(cluster.folder, { recursive: true });
  execFileSync("cp", ["-a", copy, cluster.folder]);
  writeFileSync(join(cluster.folder, "recovery.signal"), "", { mode: 0o666 });
  writeFileSync(join(cluster.folder, "postgresql.auto.conf"), "restore_command = 'false'\nhot_standby = off\n");
  await cluster.start();
  await approve(lost);
  await desk.until(lost, { outcome: "unknown" });
  expect(desk.refund.effects).toHaveLength(2);
});
