import { START, StateGraph } from "@langchain/langgraph";
import { createService } from "countersign/server";
import { expect, test, vi } from "vitest";
import { findFreePort } from "../support/cluster.js";
import { CallState, createRecordingAction, createSingleCallGraph, startService } from "../support/service.js";

test("in process, with no identity, a call pauses, is approved, and runs once", async () => {
  const refund = createRecordingAction();
  const { service } = await startService({ graphs: { desk: createSingleCallGraph(refund) }, identity: undefined });
  const thread = await service.invoke("desk", { args: { cents: 5 } }, { as: { id: "bot", roles: ["agent"] } });
  const [{ id, version, digest, args }] = thread.requests;
  args.cents = 500;
  expect([thread.status, refund.effects]).toEqual(["waiting", []]);
  await service.decide(id, { decision: "approve", version, digest }, { as: { id: "ana", roles: ["reviewer"] } });
  expect(await service.wait(thread.id)).toMatchObject({ status: "done", values: { end: { outcome: "succeeded" } } });
  expect(refund.effects).toEqual([{ cents: 5 }]);
  await expect(service.invoke("desk", { args }, {})).rejects.toThrow(/`as` is not a user/);
  await expect(service.invoke("desk", { args }, { as: { id: "a", roles: [] }, thread_id: "1" })).rejects.toThrow(
    /threadId/,
  );
});

const uncompiled = new StateGraph(CallState).addNode("a", () => ({})).addEdge(START, "a");

test.each([
  [{ polcy: () => {} }, /polcy.*The options are/],
  [{ policy: "strict" }, /policy: expected a function/],
  [{ graphs: { a: uncompiled } }, /graphs.a: expected a compiled graph/],
  [{ graphs: { a: uncompiled.compile({ checkpointer: false }) } }, /cannot pause/],
  [
    { graphs: { a: createSingleCallGraph(createRecordingAction()) }, actions: [createRecordingAction()] },
    /two different actions are named "refund"/,
  ],
  [{ internalActions: [() => {}] }, /contains no action/],
  [{ identity: { authenticate() {} } }, /identity/],
  [{ database: "mysql://root:hunter2@db" }, /database: expected a postgres/],
  [{ database: "postgres://root:hunter2/x@db/app" }, /database: in a password, write \/ as %2F/],
  [{ schema: 'a"b' }, /schema/],
])("an invalid option stops start-up with one line (%#)", async (options, message) => {
  const error = await createService(options).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toMatch(/\n|hunter2/);
});

test("a database that cannot be reached stops start-up with one line, and no password", async () => {
  const database = `postgres://me:hunter2@127.0.0.1:${await findFreePort()}/db`;
  await expect(createService({ database })).rejects.toThrow(
    /^(?!.*hunter2)The database cannot be reached: .* Check that .*$/,
  );
});

test("in production the embedded database must be configured explicitly", async ({ onTestFinished }) => {
  vi.stubEnv("NODE_ENV", "production");
  onTestFinished(() => vi.unstubAllEnvs());
  for (const database of [undefined, ""]) await expect(createService({ database })).rejects.toThrow(/"embedded"/);
});
