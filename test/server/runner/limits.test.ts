import { Annotation, END, Send, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { expect, onTestFinished, test, vi } from "vitest";
import { CallState, createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

const MB = 1024 * 1024;
const State = Annotation.Root({ step: Annotation, text: Annotation, other: Annotation });
const createGraph = (node, route = () => END) =>
  new StateGraph(State).addNode("work", node).addEdge(START, "work").addConditionalEdges("work", route).compile();
const hang = () => new Promise(() => {});

async function runToEnd(desk, graph) {
  const { body } = await desk.post("bot", "/v1/threads", { graph, input: { step: 0 } });
  const getThread = async () => (await desk.get("bot", `/v1/threads/${body.id}`)).body;
  await expect.poll(async () => (await getThread()).status).not.toBe("running");
  return getThread();
}

test("a run of synchronous steps yields to the event loop", async () => {
  let timerFired = false;
  const work = ({ step }) => {
    if (step === 0) setTimeout(() => (timerFired = true), 1);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    return { step: step + 1, other: timerFired };
  };
  const desk = await startService({ graphs: { loop: createGraph(work, ({ step }) => (step < 15 ? "work" : END)) } });
  expect((await runToEnd(desk, "loop")).values).toMatchObject({ step: 15, other: true });
});

test("state above maxStateBytes fails its thread: in one value, over several steps, or over parallel tasks", async () => {
  const text = "x".repeat(0.6 * MB);
  const grow = ({ step }) => ({ step: step + 1, [step ? "other" : "text"]: text });
  const graphs = {
    single: createGraph(() => ({ text: text + text })),
    growing: createGraph(grow, ({ step }) => (step < 2 ? "work" : END)),
    parallel: new StateGraph(Annotation.Root({ step: Annotation, text: Annotation({ reducer: (_, next) => next }) }))
      .addNode("work", () => ({ text }))
      .addConditionalEdges(START, () => [new Send("work", {}), new Send("work", {})])
      .compile(),
  };
  const desk = await startService({ graphs, maxStateBytes: MB });
  for (const graph of Object.keys(graphs)) {
    expect(await runToEnd(desk, graph)).toMatchObject({ status: "failed", error: { code: "state_too_large" } });
  }
});

test("a thread whose own write keeps being rejected fails with the cause, and its neighbour does not", async () => {
  const graphs = { bad: createGraph(() => ({ other: 1 })), good: createGraph(() => ({ text: "ok" })) };
  const desk = await startService({ graphs });
  const { db } = desk.service.parts;
  await db.script("alter table {schema}.checkpoint_blobs add constraint no_other check (channel <> 'other')");
  const [bad, good] = await Promise.all([runToEnd(desk, "bad"), runToEnd(desk, "good")]);
  expect(bad).toMatchObject({ status: "failed", error: { code: "write_failed" } });
  expect(bad.error.message).toContain("no_other");
  expect(good.status).toBe("done");

  await db.script("alter table {schema}.checkpoint_blobs drop constraint no_other");
  await desk.post("bot", `/v1/threads/${bad.id}/retry`);
  expect((await desk.service.wait(bad.id)).values).toMatchObject({ other: 1 });
});

test("threads in a node that never returns do not stop an approved call", async () => {
  const action = createRecordingAction();
  const desk = await startService({
    graphs: { desk: createSingleCallGraph(action), hang: createGraph(hang) },
    concurrency: 2,
  });
  const { request } = await desk.run("desk", { args: { cents: 5 } });
  const hung = [];
  for (let index = 0; index < 3; index++)
    hung.push(await desk.post("bot", "/v1/threads", { graph: "hang", input: {} }));
  await desk.approve(request);
  await desk.until(request, { outcome: "succeeded" });
  await desk.service.close({ timeout: "1ms" });
});

test("nodeTimeout fails a node that never returns, and spares a slow gated call", async () => {
  const result = Promise.withResolvers();
  const action = createRecordingAction({ execute: () => result.promise });
  const desk = await startService({
    graphs: { desk: createSingleCallGraph(action), hang: createGraph(hang) },
    nodeTimeout: "1s",
  });
  const { request } = await desk.run("desk", { args: { cents: 5 } });
  await desk.approve(request);
  await expect.poll(() => action.effects).toHaveLength(1);
  expect(await runToEnd(desk, "hang")).toMatchObject({ status: "failed", error: { code: "node_timeout" } });
  result.resolve({});
  expect((await desk.service.wait(request.threadId)).status).toBe("done");
});

/** Shortens every timer of a hook's length, and no other. */
function shortenHookTimeouts() {
  const { setTimeout } = globalThis;
  const spy = vi
    .spyOn(globalThis, "setTimeout")
    .mockImplementation((callback, ms, ...rest) =>
      setTimeout(callback, new Error().stack.includes("callHook") ? 20 : ms, ...rest),
    );
  onTestFinished(() => spy.mockRestore());
}

test("a hook that never returns times out by name", async () => {
  const action = createRecordingAction({ tier: "read" });
  const createGated = (options) =>
    new StateGraph(CallState)
      .addNode("call", gated(action, { args: () => ({ cents: 1 }), ...options }))
      .addEdge(START, "call")
      .compile();
  const graphs = { args: createGated({ args: hang }), update: createGated({ update: hang }) };
  const desk = await startService({ graphs, mayInspect: hang });
  const locked = await startService({ identity: { authenticate: hang, find: hang } });
  shortenHookTimeouts();
  const toTimeout = (hook) => ({ status: 503, body: { code: "hook_timeout", detail: expect.stringContaining(hook) } });
  expect(await locked.get("ana", "/v1/requests")).toMatchObject(toTimeout("identity.authenticate"));
  for (const hook of ["args", "update"]) {
    const { id, error } = await runToEnd(desk, hook);
    expect(error).toMatchObject({ code: "hook_timeout", message: expect.stringContaining(`gated.${hook}`) });
    expect(await desk.get("audit", `/v1/threads/${id}`)).toMatchObject(toTimeout("mayInspect"));
  }
});
