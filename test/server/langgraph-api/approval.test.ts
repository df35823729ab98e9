import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { APPROVE, decide, listContents, say, startChatService, streamRun, summarize } from "./support.js";

let chat;
let client;
beforeAll(async () => {
  chat = await startChatService({ mayInspect: (user) => user.id === "audit" });
  client = chat.connect("rita");
});
afterAll(() => chat.close());
beforeEach(() => void chat.effects.splice(0));

async function pause(text) {
  const { thread_id: id } = await client.threads.create();
  const { interrupt, runId } = await streamRun(client, id, say(text));
  return { id, interrupt, runId, requestId: interrupt.value.actionRequests[0].countersign.requestId };
}
const readInterrupt = async (id, reader = client) => (await reader.threads.getState(id)).tasks.at(-1).interrupts[0];
const readRequest = (id) => chat.read({ id }, "rita");
const editTo = (cents, name = "refund") => ({
  type: "edit",
  edited_action: { name, args: { cents, card: "4242-SECRET-9999" } },
});

test("serves one interrupt in every spelling and on every route, and continues the stream after approval", async () => {
  const { id, interrupt, requestId } = await pause("refund 5");
  const decisions = ["approve", "edit", "reject"];
  expect(interrupt.id).toMatch(/^[0-9a-f]{32}$/);
  expect(interrupt.value).toMatchObject({
    action_requests: [{ name: "refund", args: { cents: 5 }, arguments: { cents: 5 } }],
    review_configs: [{ action_name: "refund", actionName: "refund", allowed_decisions: decisions }],
    reviewConfigs: [{ allowedDecisions: decisions }],
  });
  expect(await readInterrupt(id)).toEqual(interrupt);
  expect((await client.threads.getHistory(id))[0].tasks.at(-1).interrupts).toEqual([interrupt]);
  expect(Object.values((await client.threads.get(id)).interrupts)).toEqual([[interrupt]]);

  const resumed = await streamRun(client, id, { ...decide([APPROVE]), input: {}, onDisconnect: "cancel" });
  expect(resumed).toMatchObject({ text: "All done", error: undefined, interrupt: undefined });
  expect(chat.effects).toEqual([5]);
  expect(await readRequest(requestId)).toMatchObject({ outcome: "succeeded", decided: { by: "rita" } });
});

test("returns a rejection's message to the model", async () => {
  const { id } = await pause("refund 5");
  await client.runs.wait(id, "chat", decide([{ type: "reject", message: "Wrong order" }]));
  expect((await listContents(client, id))[2]).toContain("Wrong order");
  expect(chat.effects).toEqual([]);
});

test("approves exactly the edited arguments", async () => {
  const { id, requestId } = await pause("refund 5");
  expect(await streamRun(client, id, decide([editTo(4)]))).toMatchObject({ text: "All done" });
  expect(chat.effects).toEqual([4]);
  expect(await readRequest(requestId)).toMatchObject({ version: 2, editedBy: "rita" });
});

test.for([
  ["resolve", 99, 100],
  ["the ruling", 2000, 2000],
])("serves an edit again if %s changes it", async ([, submitted, served]) => {
  const { id, interrupt } = await pause("refund 5");
  const edited = await streamRun(client, id, decide([editTo(submitted)]));
  expect(edited.interrupt.id).not.toBe(interrupt.id);
  expect(edited.interrupt.value.actionRequests[0].args.cents).toBe(served);
  expect((await streamRun(client, id, decide([APPROVE]))).error.error).toBe("unknown_interrupt");
  expect(chat.effects).toEqual([]);
});

test("refuses malformed decisions without consuming the served interrupt", async () => {
  const { id } = await pause("refund 5");
  for (const decisions of [[], [APPROVE, APPROVE], [{ type: "respond" }], [editTo(4, "other")], [{ type: "edit" }]]) {
    await expect(client.runs.wait(id, "chat", decide(decisions))).rejects.toMatchObject({ status: 400 });
  }
  await client.runs.wait(id, "chat", decide([APPROVE]));
  expect(chat.effects).toEqual([5]);
});

test("decides parallel calls by index", async () => {
  const { id, interrupt } = await pause("refund 5 6 7");
  expect(interrupt.value.actionRequests.map(({ args }) => args.cents)).toEqual([5, 6, 7]);
  const resumed = await streamRun(client, id, decide([APPROVE, { type: "reject" }, editTo(8)]));
  expect(resumed.text).toBe("All done");
  expect(chat.effects.toSorted()).toEqual([5, 8]);
});

test("applies no decision of a resume if one is forbidden, and leaves a null one pending", async () => {
  const { id } = await pause("refund 5 2000");
  await expect(client.runs.wait(id, "chat", decide([APPROVE, APPROVE]))).rejects.toMatchObject({ status: 403 });
  expect(chat.effects).toEqual([]);
  const { interrupt } = await streamRun(client, id, decide([APPROVE, null]));
  expect(interrupt.value.actionRequests).toMatchObject([{ args: { cents: 2000 } }]);
  expect(chat.effects).toEqual([5]);
});

test("says who a request waits for, and streams the run that their approval starts", async () => {
  const { id, interrupt, requestId } = await pause("refund 2000");
  expect(interrupt.value.reviewConfigs[0].allowedDecisions).toEqual([]);
  expect(interrupt.value.actionRequests[0].description).toContain("Waiting for an approval from the role finance.");
  await expect(streamRun(client, id, decide([APPROVE], interrupt))).rejects.toMatchObject({ status: 403 });

  await chat.approve(await readRequest(requestId), "fay");
  const [run] = await client.runs.list(id);
  const joined = summarize(await Array.fromAsync(client.runs.joinStream(id, run.run_id)));
  expect(joined.text).toBe("All done");
  expect(chat.effects).toEqual([2000]);
});

test("lets approvers find and decide a thread whose state they may not inspect", async () => {
  const { id } = await pause("refund 6000");
  const [fay, finn] = [chat.connect("fay"), chat.connect("finn")];
  const [thread] = await fay.threads.search({ status: "interrupted", metadata: { graph_id: "chat" }, ids: [id] });
  expect(thread.values).toEqual({});
  const { interrupt } = await streamRun(fay, id, decide([APPROVE]));
  expect(interrupt.value.reviewConfigs[0].allowedDecisions).toEqual([]);
  expect(chat.effects).toEqual([]);

  const second = await streamRun(finn, id, decide([APPROVE], await readInterrupt(id, finn)));
  expect(second.events.map(({ event }) => event)).toEqual(["metadata", "end"]);
  expect(chat.effects).toEqual([6000]);
});

test("refuses a resume without an id from a user who was served nothing", async () => {
  const { id } = await pause("refund 2000");
  await expect(chat.connect("fay").runs.wait(id, "chat", decide([APPROVE]))).rejects.toMatchObject({ status: 409 });
  expect(chat.effects).toEqual([]);
});

test.for(["with an id", "without an id", "without an id, after another tab read the edit"])(
  "refuses a stale resume %s, and serves the current interrupt",
  async (variant) => {
    const { id, interrupt, requestId } = await pause("refund 5");
    const edit = await chat.post("rita", `/v1/requests/${requestId}/versions`, {
      version: 1,
      args: editTo(900).edited_action.args,
    });
    expect(edit.body.version).toBe(2);
    if (variant.includes("tab")) await readInterrupt(id);
    const refused = await streamRun(client, id, decide([APPROVE], variant === "with an id" ? interrupt : undefined));
    expect(refused.error.message).toContain("[interrupt.id]");
    expect(refused.interrupt.value.actionRequests[0].args.cents).toBe(900);
    expect(chat.effects).toEqual([]);
    await streamRun(client, id, decide([APPROVE], refused.interrupt));
    expect(chat.effects).toEqual([900]);
  },
);

test("joins a double click to one run, and never applies a retry to the next request", async () => {
  const { id } = await pause("refund 5 then 7");
  const clicks = await Promise.all([1, 2].map(() => streamRun(client, id, decide([APPROVE]))));
  expect(clicks[1].runId).toBe(clicks[0].runId);
  expect(clicks[0].interrupt.value.actionRequests[0].args.cents).toBe(7);

  const retry = () => streamRun(client, id, decide([APPROVE]));
  await readInterrupt(id);
  expect((await retry()).error, "read, but within a second").toBeDefined();
  await sleep(1050);
  expect((await retry()).error, "after a second, but not read").toBeDefined();
  expect(chat.effects).toEqual([5]);

  await readInterrupt(id);
  await sleep(1050);
  expect((await retry()).text).toBe("All done");
  expect(chat.effects).toEqual([5, 7]);
});

test("approves nothing through command.update, goto or a state update", async () => {
  const { id, requestId } = await pause("refund 5");
  for (const command of [{ update: { approved: true } }, { goto: "tools" }, { goto: "__end__", resume: true }]) {
    await expect(client.runs.wait(id, "chat", { command })).rejects.toThrow(/not supported|either/);
  }
  expect((await readRequest(requestId)).status).toBe("pending");
  await streamRun(client, id, { input: {}, command: { goto: "__end__" } });
  expect((await readRequest(requestId)).status).toBe("cancelled");
  expect((await client.threads.get(id)).status).toBe("idle");

  const other = await pause("refund 6");
  await client.threads.updateState(other.id, { values: null, asNode: "__end__" });
  expect((await readRequest(other.requestId)).status).toBe("cancelled");
  expect(chat.effects).toEqual([]);
});

test("cancels a pending request on new input, unless the strategy is reject", async () => {
  const { id, requestId } = await pause("refund 2000");
  const rejecting = streamRun(client, id, { ...say("hello"), multitaskStrategy: "reject" });
  await expect(rejecting).rejects.toMatchObject({ status: 409 });
  expect((await streamRun(client, id, say("never mind"))).text).toBe("You said never mind");
  expect((await readRequest(requestId)).status).toBe("cancelled");
});

test("makes a regenerated call a new request", async () => {
  const { id, requestId } = await pause("refund 5");
  await streamRun(client, id, decide([APPROVE]));
  const history = await client.threads.getHistory(id, { limit: 100 });
  const { checkpoint } = history.find(({ values }) => values.messages?.length === 2);
  const { interrupt } = await streamRun(client, id, { checkpoint });
  expect(interrupt.value.actionRequests[0].countersign.requestId).not.toBe(requestId);
  expect(chat.effects).toEqual([5]);
});

test.for(["audit", "admin"])("shows %s no sensitive value on any route", async (user) => {
  const { id, runId } = await pause("refund 5");
  const { threads, runs } = chat.connect(user);
  const responses = await Promise.all([
    threads.get(id),
    threads.search({ ids: [id] }),
    threads.getState(id, undefined, { subgraphs: true }),
    threads.getHistory(id),
    runs.list(id),
    runs.join(id, runId),
    Array.fromAsync(runs.joinStream(id, runId)),
  ]);
  expect(JSON.stringify(responses)).toContain('"cents":5');
  expect(JSON.stringify(responses)).not.toContain("SECRET");
});
