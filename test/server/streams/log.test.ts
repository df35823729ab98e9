import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "countersign/client";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { composeService } from "../../../server/service.js";
import { advanceClock } from "../../../server/store/testing.js";
import { createEmbeddedDatabase, createTestDatabase } from "../../support/database.js";
import { createUserDirectory } from "../../support/people.js";
import { createRecordingAction } from "../../support/service.js";
import { createChatGraph, createCounterGraph } from "./graphs.js";

const INPUT = { args: { cents: 5 } };
const listIndexes = (count) => Array.from({ length: count }, (_, index) => index);

async function setUp({ action = createRecordingAction(), afterChunk = undefined, ...options } = {}) {
  const { people, identity } = createUserDirectory();
  const graphs = { chat: createChatGraph(action), counter: createCounterGraph(afterChunk) };
  const { service, parts } = await composeService({
    ...createTestDatabase(),
    identity,
    graphs,
    log: "silent",
    ...options,
  });
  onTestFinished(() => service.close({ timeout: "1s" }));
  const { url } = await service.listen({ port: 0 });
  const approve = ({ requests: [{ id, version, digest }] }) =>
    service.decide(id, { decision: "approve", version, digest }, { as: people.ana });
  const countRows = async (table) => (await parts.db.query(`select from {schema}.${table}`)).length;
  return { service, parts, people, url, approve, countRows, connect: (key) => createClient({ url, key }) };
}

test("on the embedded database, a client resumes from every event with no gap or repeat", async () => {
  const { connect, approve } = await setUp(createEmbeddedDatabase());
  const { threads } = connect("bot");
  const { id } = await threads.start({ graph: "chat", input: INPUT, stream: { modes: ["messages", "updates"] } });
  const options = { streamMode: ["messages", "updates"] };
  const events = [];
  for await (const event of threads.joinStream(id, { ...options, lastEventId: "-1" })) {
    events.push(event);
    if (event.status === "interrupted") await approve(await threads.get(id));
  }
  const describeEvent = ({ type, mode, data, status }) =>
    mode === "messages" ? data[0].content : mode ? Object.keys(data)[0] : (status ?? type);
  expect(events.map(describeEvent).join(" ")).toBe(
    "open start b e f o r e before __interrupt__ interrupted start call a f t e r after success",
  );
  for (const [index, { id: lastEventId }] of events.entries()) {
    const [, ...remaining] = await Array.fromAsync(threads.joinStream(id, { ...options, lastEventId }));
    expect(remaining).toEqual(events.slice(index + 1));
  }
  const [second] = await threads.runs(id);
  const replay = await Array.fromAsync(threads.joinStream(id, { ...options, runId: second.id }));
  expect(replay.slice(1)).toEqual(events.slice(11));
});

test("a reader that stalls delays no run, and then gets every chunk from the log", async () => {
  const { service, people } = await setUp({ afterChunk: (index) => index % 100 || sleep(5) });
  const stream = service.stream("counter", { count: 2000, size: 3000 }, { as: people.bot, streamMode: "custom" });
  const { value: first } = await stream[Symbol.asyncIterator]().next();
  expect((await service.wait(stream.threadId)).status).toBe("done");
  expect([first.index, ...(await Array.fromAsync(stream, ({ index }) => index))]).toEqual(listIndexes(2000));
});

test("only a streamed turn is logged, and its log is pruned after an hour and erased with its thread", async () => {
  const { service, parts, people, countRows } = await setUp();
  const options = { as: people.bot, threadId: "t", subject: "customer" };
  const stream = () => Array.fromAsync(service.stream("counter", { count: 3 }, { ...options, streamMode: "custom" }));
  await service.invoke("counter", { count: 3 }, options);
  expect([await countRows("runs"), await countRows("stream_batches")]).toEqual([0, 0]);
  await stream();
  await service.invoke("counter", { count: 3 }, options);
  await parts.streams.prune();
  expect([await countRows("runs"), await countRows("stream_batches")]).toEqual([1, 1]);

  await advanceClock(parts.db, 3_601_000);
  await parts.streams.prune();
  expect(await countRows("stream_batches")).toBe(0);
  const resumed = service.joinStream("t", { as: people.bot, streamMode: "custom", lastEventId: "0-0" });
  await expect(Array.fromAsync(resumed)).rejects.toMatchObject({ code: "stream_expired" });

  expect(await stream()).toHaveLength(3);
  await parts.audit.eraseSubject({ user: people.admin, channel: "http" }, "customer");
  expect([await countRows("runs"), await countRows("stream_batches")]).toEqual([0, 0]);
});

test("an inspector who may not see a sensitive value gets redacted chunks and no tokens", async () => {
  const action = createRecordingAction({ schema: z.object({ cents: z.int(), card: z.string() }), sensitive: ["card"] });
  const { connect, approve } = await setUp({ action, mayInspect: ({ id }) => id === "audit" });
  const stream = { modes: ["values", "messages", "debug", "checkpoints", "tasks"], subgraphs: true };
  const input = { args: { cents: 5, card: "4242424242424242" } };
  const configurable = { token: "CREDENTIAL" };
  const { id } = await connect("bot").threads.start({ graph: "chat", input, configurable, stream });
  const readEvents = (key) =>
    Array.fromAsync(
      connect(key).threads.joinStream(id, { streamMode: stream.modes, subgraphs: true, lastEventId: "-1" }),
    );
  const reads = Promise.all([readEvents("bot"), readEvents("audit")]);
  await approve(await connect("bot").threads.wait(id));
  const [own, inspected] = (await reads).map((events) => JSON.stringify(events));
  expect(own).toContain(input.args.card);
  expect(own).not.toContain("CREDENTIAL");
  expect(inspected).toContain('"card":"[hidden]"');
  expect(inspected).not.toMatch(/42424242|"mode":"messages"/);
  await expect(readEvents("ana")).rejects.toMatchObject({ code: "forbidden" });
  for (const key of ["otherBot", "stranger"]) {
    await expect(readEvents(key)).rejects.toMatchObject({ code: "not_found" });
    await expect(connect(key).threads.runs(id)).rejects.toMatchObject({ code: "not_found" });
  }
});

test("idle streams and long polls read no state, and revoked access ends a stream", async () => {
  const { service, parts, people, connect } = await setUp({ afterChunk: () => new Promise(() => {}) });
  const { threads } = connect("bot");
  const paused = await service.invoke("chat", INPUT, { as: people.bot });
  const running = await threads.start({ graph: "counter", input: { count: 1 } });
  const streams = [threads.joinStream(paused.id), threads.stream(paused.id)];
  const results = Promise.allSettled(streams.map((stream) => Array.fromAsync(stream)));
  const poll = service.wait(running.id, { as: people.bot, timeout: "3s" });
  await sleep(1700);
  const query = vi.spyOn(parts.db, "query");
  await sleep(1100);
  expect(query.mock.calls.filter(([sql]) => /read_thread|checkpoint_blobs where/.test(sql))).toEqual([]);
  delete people.bot;
  expect((await results).map(({ reason }) => reason.code)).toEqual(["unauthenticated", "unauthenticated"]);
  await poll;
});

test("a cancelled run ends its stream, and leaves a thread that accepts input", async () => {
  const { service, parts, people, connect } = await setUp({ afterChunk: () => new Promise(() => {}) });
  const { threads } = connect("bot");
  const runId = crypto.randomUUID();
  const { id } = await threads.start({ graph: "counter", input: { count: 1 }, stream: { modes: ["custom"], runId } });
  const events = [];
  for await (const event of threads.joinStream(id, { streamMode: "custom", runId })) {
    events.push(event.status ?? event.type);
    if (event.type === "chunk") await parts.threads.cancelRun({ user: people.bot, channel: "http" }, id, runId);
  }
  expect(events).toEqual(["open", "start", "chunk", "cancelled"]);
  expect((await service.invoke("counter", { count: 0 }, { as: people.bot, threadId: id })).status).toBe("done");
});

test("a failed run throws in process, and an unknown mode or event id is refused", async () => {
  const { service, people, connect } = await setUp({ afterChunk: () => Promise.reject(new Error("Model is down.")) });
  const stream = service.stream("counter", { count: 1 }, { as: people.bot });
  await expect(Array.fromAsync(stream)).rejects.toMatchObject({ code: "graph_error", detail: "Model is down." });
  expect(() => service.stream("counter", {}, { as: people.bot, streamMode: "tokens" })).toThrow(/streamMode/);
  const join = (options) => Array.fromAsync(connect("bot").threads.joinStream(stream.threadId, options));
  await expect(join({ streamMode: "tokens" })).rejects.toMatchObject({ status: 400 });
  await expect(join({ lastEventId: "999-1" })).rejects.toMatchObject({ code: "invalid_cursor" });
  await expect(join({ runId: "x" })).rejects.toMatchObject({ code: "not_found" });
});
