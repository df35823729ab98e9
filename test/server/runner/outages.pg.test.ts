import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { generateSchemaName, postgresUrl } from "../../support/database.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

/** Starts a service on a role of its own, so that the role's settings affect no other test. */
async function startWithRole(action) {
  const schema = generateSchemaName();
  const admin = new pg.Client(postgresUrl);
  await admin.connect();
  await admin.query(`create role ${schema} login password 'test'; create schema ${schema} authorization ${schema}`);
  onTestFinished(async () => {
    await admin.query(`rollback; drop owned by ${schema} cascade; drop role ${schema}`);
    await admin.end();
  });
  const database = Object.assign(new URL(postgresUrl), { username: schema, password: "test" }).href;
  const desk = await startService({ stored: { database, schema }, graphs: { desk: createSingleCallGraph(action) } });
  const runSql = (sql) => admin.query(sql.replaceAll("{schema}", schema));
  async function configureRole(clause) {
    await runSql(`alter role {schema} ${clause}`);
    await runSql("select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = '{schema}'");
  }
  const createRequest = async () => (await desk.run("desk", { args: { cents: 5 } })).request;
  return { ...desk, runSql, configureRole, createRequest };
}

const rejectEvents = (code) => `
  create function {schema}.reject() returns trigger language plpgsql as $$ begin raise sqlstate '${code}'; end $$;
  create trigger reject before insert on {schema}.events execute function {schema}.reject()`;

const OUTAGES = {
  "is read-only": ({ configureRole }) => [
    () => configureRole("set default_transaction_read_only = on"),
    () => configureRole("reset all"),
  ],
  "has a lock that outlasts statement_timeout": ({ configureRole, runSql }) => [
    () => configureRole("set statement_timeout = 200").then(() => runSql("begin; lock {schema}.events")),
    () => runSql("commit").then(() => configureRole("reset all")),
  ],
  "has a full disk": ({ runSql }) => [
    () => runSql(rejectEvents("53100")),
    () => runSql("drop function {schema}.reject cascade"),
  ],
};

test.for(Object.keys(OUTAGES))("a result is stored after the database %s, which returns 503", async (name) => {
  const result = Promise.withResolvers();
  const action = createRecordingAction({ execute: () => result.promise });
  const desk = await startWithRole(action);
  const [request, other] = [await desk.createRequest(), await desk.createRequest()];
  await desk.approve(request);
  await expect.poll(() => action.effects).toHaveLength(1);

  const [beginOutage, endOutage] = OUTAGES[name](desk);
  await beginOutage();
  result.resolve({ id: "refund-1" });
  await expect.poll(async () => (await desk.get(undefined, "/readyz")).status, { timeout: 5000 }).toBe(503);
  expect(await desk.deny(other)).toMatchObject({ status: 503, body: { code: "database_unavailable" } });
  expect((await desk.get(undefined, "/healthz")).status).toBe(200);
  // As if the outage had outlasted the lease and the attempt's timeout.
  await desk.runSql("update {schema}.threads set due_at = now() where due_at is not null");
  await endOutage();

  await desk.until(request, { outcome: "succeeded", result: { id: "refund-1" } });
  await expect.poll(async () => (await desk.get(undefined, "/readyz")).status).toBe(200);
  expect((await desk.service.wait(request.threadId)).values).toMatchObject({ end: { outcome: "succeeded" } });
  expect(action.effects).toHaveLength(1);
});

test("a result that the database keeps rejecting is stored later, over another replica's unknown", async () => {
  const result = Promise.withResolvers();
  const action = createRecordingAction({ execute: () => result.promise });
  const desk = await startWithRole(action);
  const request = await desk.createRequest();
  await desk.approve(request);
  await expect.poll(() => action.effects).toHaveLength(1);
  await desk.runSql("alter table {schema}.requests add constraint reject check (outcome <> 'succeeded')");
  result.resolve({ id: "refund-1" });

  await startService({ stored: desk.stored, graphs: { desk: createSingleCallGraph(action) } });
  await desk.runSql("update {schema}.threads set fence = fence + 1, due_at = now()");
  await desk.until(request, { outcome: "unknown" });
  // Longer than the retries that a rejected claim gets.
  await sleep(2500);
  await desk.runSql("alter table {schema}.requests drop constraint reject");
  await desk.until(request, { outcome: "succeeded", result: { id: "refund-1" } });
  expect(action.effects).toHaveLength(1);
});

test("a changed neon.timeline_id is a restore", async () => {
  const action = createRecordingAction();
  const desk = await startWithRole(action);
  await desk.configureRole("set neon.timeline_id = 'aa'");
  const [before, after] = [await desk.createRequest(), await desk.createRequest()];
  await desk.approve(before);
  await desk.service.wait(before.threadId);
  await desk.configureRole("set neon.timeline_id = 'bb'");
  await desk.approve(after);
  await desk.until(after, { outcome: "unknown", attempts: [] });
  expect(action.effects).toHaveLength(1);
});

/** Returns a function that puts the present rows back, with no restart and no change of timeline. */
async function takeSnapshot({ runSql }) {
  const tables = ["threads", "requests", "events", "checkpoints", "checkpoint_writes"];
  const forEachTable = (toSql) => runSql(tables.map(toSql).join(";"));
  await runSql("set session_replication_role = replica");
  await forEachTable((table) => `create temp table old_${table} as table {schema}.${table}`);
  return () =>
    forEachTable((table) => `delete from {schema}.${table}; insert into {schema}.${table} table old_${table}`);
}

test("a running replica detects a database that has moved backward with no other sign", async () => {
  const action = createRecordingAction();
  const desk = await startWithRole(action);
  const request = await desk.createRequest();
  const rollBack = await takeSnapshot(desk);
  await desk.approve(request);
  await desk.service.wait(request.threadId);
  await rollBack();

  await desk.approve(request);
  await desk.until(request, { outcome: "unknown", attempts: [] });
  expect(action.effects).toHaveLength(1);
  await desk.approve(await desk.createRequest());
  await expect.poll(() => action.effects).toHaveLength(2);
});

test("a result is stored although a failover lost its claim", async () => {
  const [preview, result] = [Promise.withResolvers(), Promise.withResolvers()];
  let previewCount = 0;
  // The second preview is the recheck, which comes between the approval and the claim.
  const action = createRecordingAction({
    preview: () => (previewCount++ ? preview.promise : {}),
    execute: () => result.promise,
  });
  const desk = await startWithRole(action);
  const request = await desk.createRequest();
  await desk.approve(request);
  const rollBack = await takeSnapshot(desk);
  preview.resolve({});
  await expect.poll(() => action.effects).toHaveLength(1);
  await rollBack();

  result.resolve({ id: "refund-1" });
  await desk.until(request, { outcome: "succeeded", result: { id: "refund-1" }, attempts: [] });
  expect((await desk.get("audit", `/v1/requests/${request.id}/record`)).body).toMatchObject({ intact: true });
  expect(await desk.events(request)).toMatchObject(
    ["proposed", "approved", "unknown", "finished"].map((type) => ({ type })),
  );
  expect((await desk.service.wait(request.threadId)).values).toMatchObject({ end: { outcome: "succeeded" } });
  expect(action.effects).toHaveLength(1);
});
