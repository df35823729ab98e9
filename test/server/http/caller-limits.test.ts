import { expect, test } from "vitest";
import { createUserDirectory } from "../../support/people.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";
import { createFanOutGraph, echoGraph, failingGraph, questionGraph } from "../../support/thread-graphs.js";

const input = { args: { cents: 5 } };

/** A service whose user `bot` has these limits. */
async function startLimitedService(limits, options = {}) {
  const { people, identity } = createUserDirectory();
  Object.assign(people.bot, { limits });
  const refund = createRecordingAction();
  const graphs = {
    call: createSingleCallGraph(refund),
    fan: createFanOutGraph(refund),
    echo: echoGraph,
    question: questionGraph,
    failing: failingGraph,
  };
  const kit = await startService({ identity, graphs, actions: [refund], ...options });
  const startThread = (graph, body = {}) => kit.post("bot", "/v1/threads", { graph, input, ...body });
  return {
    ...kit,
    startThread,
    startAndWait: async (graph, body = {}) => kit.service.wait((await startThread(graph, body)).body.id),
    listPending: async () => (await kit.get("audit", "/v1/requests?status=pending")).body.items,
  };
}

test("one rate limit covers start, input, resume, retry, fork and proposals, but not cancel or a repeated start", async () => {
  const { startThread, startAndWait, post, run } = await startLimitedService({ perMinute: 3 });
  const done = await startAndWait("echo", { id: "first" });
  const question = await startAndWait("question");
  const failed = await startAndWait("failing");
  const responses = [
    await startThread("echo"),
    await post("bot", `/v1/threads/${done.id}/input`, { input }),
    await post("bot", `/v1/threads/${question.id}/resume`, { interruptId: question.interrupts[0].id, value: 1 }),
    await post("bot", `/v1/threads/${failed.id}/retry`),
    await post("bot", `/v1/threads/${done.id}/fork`),
    await post("bot", "/v1/requests", { action: "refund", args: input.args }),
  ];
  for (const { status, body, headers } of responses) {
    expect([status, body.code]).toEqual([429, "rate_limited"]);
    expect(Number(headers.get("retry-after"))).toBeGreaterThan(0);
  }
  expect((await startThread("echo", { id: "first" })).status).toBe(201);
  expect((await post("bot", `/v1/threads/${question.id}/cancel`)).status).toBe(200);
  expect((await post("otherBot", "/v1/threads", { graph: "echo", input })).status).toBe(201);
  expect((await run("echo", input)).status).toBe("done");
});

test("concurrent starts and proposals on two replicas share one pending limit", async () => {
  const first = await startLimitedService({ maxPending: 2 });
  const isShared = typeof first.stored.database === "string";
  const second = isShared ? await startLimitedService({ maxPending: 2 }, { stored: first.stored }) : first;
  const responses = await Promise.all(
    Array.from({ length: 60 }, (_, index) => {
      const { startThread, post } = index % 2 ? first : second;
      return index % 3 ? startThread("call") : post("bot", "/v1/requests", { action: "refund", args: input.args });
    }),
  );
  expect(responses.filter(({ status }) => status === 201)).toHaveLength(2);
  expect(responses.filter(({ body }) => body.code === "too_many_pending")).toHaveLength(58);
  await expect.poll(first.listPending).toHaveLength(2);
});

test("ended threads use no slot, superseding input reuses its own, and an admin's fork needs one of the starter's", async () => {
  const { startThread, startAndWait, post, service, approve } = await startLimitedService({ maxPending: 1 });
  for (let index = 0; index < 3; index++) expect((await startAndWait("echo")).status).toBe("done");
  const { id } = await startAndWait("call");
  expect((await startThread("call")).body.code).toBe("too_many_pending");
  expect((await post("admin", `/v1/threads/${id}/fork`)).body.code).toBe("too_many_pending");
  expect((await post("bot", `/v1/threads/${id}/input`, { input, onPending: "cancel" })).status).toBe(200);
  await approve((await service.wait(id)).requests[0]);
  await service.wait(id);
  expect((await startThread("call")).status).toBe(201);
});

test("a thread whose parallel requests exceed the pending limit fails, and can be retried when they fit", async () => {
  const { startAndWait, post, service, listPending, run } = await startLimitedService({ maxPending: 4 });
  const first = await startAndWait("fan", { input: { count: 3 } });
  expect(first.requests).toHaveLength(3);
  const second = await startAndWait("fan", { input: { count: 2 } });
  expect(second).toMatchObject({ status: "failed", error: { code: "too_many_pending" } });
  expect(await listPending()).toHaveLength(3);

  await post("bot", `/v1/threads/${first.id}/cancel`);
  await post("bot", `/v1/threads/${second.id}/retry`);
  expect(await service.wait(second.id)).toMatchObject({ status: "waiting", requests: { length: 2 } });
  expect((await run("fan", { count: 6 })).requests).toHaveLength(6);
});
