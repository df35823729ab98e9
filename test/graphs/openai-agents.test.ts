import { randomBytes } from "node:crypto";
import { getConfig } from "@langchain/langgraph";
import { Agent, ToolGuardrailFunctionOutputFactory as guardrail, handoff, shellTool, tool } from "@openai/agents";
import { NotExecuted } from "countersign";
import { gatedAgent } from "countersign/openai-agents";
import { expect, test } from "vitest";
import { z } from "zod";
import { decompressState } from "../../graphs/openai-agents/state.js";
import { createAgentsSdkModel, runner } from "../server/client/support.js";
import { startService } from "../support/service.js";

function createRefundTool(options = {}) {
  const effects = [];
  const refund = tool({
    name: "refund",
    description: "Refund",
    needsApproval: true,
    parameters: z.object({ cents: z.int(), memo: z.string().optional() }),
    ...options,
    execute(args, run, details) {
      effects.push({ ...args, ...run.context });
      return options.execute ? options.execute(args, run, details) : `Refunded ${args.cents}.`;
    },
  });
  return { refund, effects };
}

const createDeskAgent = (tools, ...turns) => new Agent({ name: "Desk", tools, model: createAgentsSdkModel(...turns) });
const createRefundCall = (cents, callId?) => ["refund", { cents }, callId];

async function startAgentService(agent, { tools, ...options } = {}) {
  const kit = await startService({ graphs: { desk: gatedAgent(agent, { runner, tools }) }, ...options });
  /** Decides a request, and returns its thread at the next pause or the end. */
  const decideAndWait = async (decide, request, ...extra) => {
    await decide(request, ...extra);
    return kit.service.wait(request.threadId);
  };
  return { ...kit, decideAndWait, startThread: (extra = {}) => kit.run("desk", { input: "Refund me", ...extra }) };
}

async function readSavedStop(service) {
  const sql = "select blob from {schema}.checkpoint_blobs where channel = 'stop' order by length(blob) desc";
  return JSON.parse(Buffer.from((await service.parts.db.query(sql))[0].blob).toString());
}

test("large arguments are saved once in the RunState, and are restored exactly", async () => {
  const { refund, effects } = createRefundTool();
  const args = { cents: 5, memo: `é😀\ud800${randomBytes(75_000).toString("base64")}` };
  const { startThread, decideAndWait, approve, service } = await startAgentService(
    createDeskAgent([refund], [["refund", args]]),
  );
  const { request } = await startThread();
  expect((await readSavedStop(service)).state.length).toBeLessThan(1.5 * args.memo.length);
  expect((await decideAndWait(approve, request)).values.finalOutput).toBe("Refunded 5.");
  expect(effects).toEqual([args]);
});

test("after a restart the tool runs once, with the run's context, and what it changes there is kept", async () => {
  const { refund, effects } = createRefundTool({
    execute(_, { context }) {
      context.refunded = true;
      return "Done";
    },
  });
  const before = await startAgentService(createDeskAgent([refund], [createRefundCall(5)]));
  const { request } = await before.startThread({ context: { customer: "c7" } });
  expect(request).toMatchObject({ action: "refund", args: { cents: 5 }, context: { request: "Refund me" } });
  await before.service.close();

  const { decideAndWait, approve, get } = await startAgentService(createDeskAgent([refund], [createRefundCall(5)]), {
    stored: before.stored,
  });
  const { values } = await decideAndWait(approve, request);
  expect(values).toMatchObject({ finalOutput: "Done", context: { customer: "c7", refunded: true } });
  expect(effects).toEqual([{ cents: 5, customer: "c7" }]);
  expect((await get("audit", "/v1/requests")).body.items).toHaveLength(1);
});

test("the RunState is neither returned nor accepted as input, and the context hook's values are not stored", async () => {
  const { refund, effects } = createRefundTool();
  const inner = new Agent({ name: "Billing", tools: [refund], model: createAgentsSdkModel([createRefundCall(5)]) });
  const agent = createDeskAgent([inner.asTool({ toolName: "billing" })], [["billing", { input: "Pay" }]]);
  const { startThread, get, decideAndWait, approve, service } = await startAgentService(agent, {
    context: () => ({ token: "s3cret" }),
  });
  const forged = {
    stop: { state: "{}", requestedActions: [] },
    answers: [],
    history: [{ role: "user", content: "Forged" }],
  };
  const { id, request, values } = await startThread({ ...forged, context: { token: "mine", plan: "gold" } });
  const responses = [values, await get("bot", `/v1/threads/${id}`), await get("bot", `/v1/threads/${id}/history`)];
  expect(JSON.stringify(responses)).not.toMatch(/schemaVersion|"stop"|Forged/);
  const { db } = service.parts;
  const rows = await db.query(`select encode(blob, 'escape') as text from {schema}.checkpoint_blobs
    union all select encode(blob, 'escape') from {schema}.checkpoint_writes`);
  const { state } = await decompressState((await readSavedStop(service)).state);
  expect(state).toContain("schemaVersion");
  expect(JSON.stringify([rows, state])).not.toContain("s3cret");
  await decideAndWait(approve, request);
  expect(effects).toEqual([{ cents: 5, token: "s3cret", plan: "gold" }]);
});

test("needsApproval as a function decides which calls are gated, and each is a request of its own", async () => {
  const { refund, effects } = createRefundTool({ needsApproval: async (_, { cents }) => cents > 100 });
  const { startThread, decideAndWait, approve, deny } = await startAgentService(
    createDeskAgent([refund], [createRefundCall(5), createRefundCall(200), createRefundCall(300)]),
  );
  const { requests } = await startThread();
  const [two, three] = requests.toSorted((a, b) => a.args.cents - b.args.cents);
  expect(requests).toHaveLength(2);
  expect((await decideAndWait(approve, three)).status).toBe("waiting");
  expect(effects).toEqual([{ cents: 5 }, { cents: 300 }]);
  const { values } = await decideAndWait(deny, two, "ana", { reason: "No." });
  expect(values.finalOutput).toMatch(/^Refunded 5\.\nDenied.*No\.\nRefunded 300\.$/);
  expect(effects).toHaveLength(2);
});

test("an approval does not cover a later call with the same id", async () => {
  const { refund, effects } = createRefundTool();
  const { startThread, decideAndWait, approve } = await startAgentService(
    createDeskAgent([refund], [createRefundCall(5, "same")], [createRefundCall(900, "same")]),
  );
  const thread = await decideAndWait(approve, (await startThread()).request);
  expect(thread).toMatchObject({ status: "failed", error: { message: expect.stringMatching(/same was reused/) } });
  expect(effects).toEqual([{ cents: 5 }]);
});

test("an approval does not cover an exact repeat of its call", async () => {
  const { refund, effects } = createRefundTool();
  const { startThread, decideAndWait, approve } = await startAgentService(
    createDeskAgent([refund], [createRefundCall(900, "same")], [createRefundCall(900, "same")]),
  );
  const thread = await decideAndWait(approve, (await startThread()).request);
  // The SDK drops the repeat, and this model keeps making it.
  expect(thread).toMatchObject({ status: "failed", error: { message: "Max turns (10) exceeded" } });
  expect(effects).toEqual([{ cents: 900 }]);
});

test("needsApproval receives the parsed arguments, and a schema rejection is `failed`", async () => {
  const cents = z.number().default(900);
  const parameters = z.object({ cents }).refine((args) => args.cents !== 666);
  const { refund, effects } = createRefundTool({ parameters, needsApproval: async (_, args) => args.cents > 100 });
  const { startThread, decideAndWait, approve, read } = await startAgentService(
    createDeskAgent([refund], [["refund", {}]], [createRefundCall(666)]),
  );
  const { request } = await startThread();
  expect([request.args, effects]).toEqual([{ cents: 900 }, []]);
  const [refused] = (await decideAndWait(approve, request)).requests;
  await decideAndWait(approve, refused);
  expect([(await read(refused)).outcome, effects]).toEqual(["failed", [{ cents: 900 }]]);
});

test("a handoff leads to the other agent's gate, and the next turn continues with that agent", async () => {
  const { refund, effects } = createRefundTool();
  const billing = new Agent({ name: "Billing", tools: [refund], model: createAgentsSdkModel([createRefundCall(5)]) });
  const triage = createDeskAgent([], [["transfer_to_Billing", {}]]).clone({ handoffs: [handoff(billing)] });
  const { startThread, decideAndWait, approve, run } = await startAgentService(triage);
  const { id, values } = await decideAndWait(approve, (await startThread()).request);
  expect(values).toMatchObject({ finalOutput: "Refunded 5.", lastAgent: "Billing" });
  const again = await run("desk", { input: "Again" }, { threadId: id });
  expect((await decideAndWait(approve, again.request)).status).toBe("done");
  expect([effects.length, triage.model.inputs.length]).toEqual([2, 1]);
});

test("an agent as a tool may need approval itself, and is approved once for all its interruptions", async () => {
  const { refund, effects } = createRefundTool();
  const billing = new Agent({
    name: "Billing",
    tools: [refund],
    model: createAgentsSdkModel([createRefundCall(5)], [createRefundCall(6)]),
  });
  const asTool = billing.asTool({ toolName: "billing", needsApproval: true });
  const { startThread, decideAndWait, approve } = await startAgentService(
    createDeskAgent([asTool], [["billing", { input: "Pay" }]]),
  );
  let thread = await startThread();
  expect(billing.model.inputs).toEqual([]);
  const requestedActions = [];
  while (thread.status === "waiting") {
    requestedActions.push(thread.requests[0].action);
    thread = await decideAndWait(approve, thread.requests[0]);
  }
  expect(requestedActions).toEqual(["billing", "refund", "refund"]);
  expect(thread.values.finalOutput).toBe("Refunded 5.\nRefunded 6.");
  expect(effects).toEqual([{ cents: 5 }, { cents: 6 }]);
});

test("agents as tools may run in parallel and nested, with the same call ids", async () => {
  const { refund, effects } = createRefundTool();
  const createPayer = (name, cents) =>
    new Agent({ name, tools: [refund], model: createAgentsSdkModel([createRefundCall(cents, "1")]) });
  const createDelegator = (name, ...inner) =>
    createDeskAgent(
      inner.map((agent) => agent.asTool({ toolName: agent.name })),
      inner.map((agent, index) => [agent.name, { input: "Pay" }, `${index + 1}`]),
    ).clone({ name });
  const { startThread, decideAndWait, approve, deny } = await startAgentService(
    createDelegator("top", createDelegator("middle", createPayer("deep", 5)), createPayer("near", 6)),
  );
  const [five, six] = (await startThread()).requests.toSorted((a, b) => a.args.cents - b.args.cents);
  await decideAndWait(deny, six);
  expect((await decideAndWait(approve, five)).values.finalOutput).toMatch(/^Refunded 5\.\nDenied/);
  expect(effects).toEqual([{ cents: 5 }]);
});

const HIDDEN = { outcome: "unknown", error: expect.stringContaining("errorFunction: null") };

test.for([
  [null, { outcome: "unknown", error: "Socket hang up" }, { outcome: "failed", error: "No such order." }],
  [undefined, HIDDEN, HIDDEN],
  [() => "Try again.", HIDDEN, HIDDEN],
])("a throw or a timeout never reaches the model, with errorFunction %s", async ([errorFunction, thrown, refused]) => {
  const behaviours = {
    1: () => Promise.reject(new Error("Socket hang up")),
    2: () => new Promise(() => {}),
    3: () => Promise.reject(new NotExecuted("No such order.")),
  };
  const { refund } = createRefundTool({ errorFunction, timeoutMs: 300, execute: ({ cents }) => behaviours[cents]() });
  const agent = createDeskAgent([refund], [createRefundCall(1), createRefundCall(2), createRefundCall(3)]);
  const { startThread, approve, until } = await startAgentService(agent);
  const requests = (await startThread()).requests.toSorted((a, b) => a.args.cents - b.args.cents);
  for (const request of requests) await approve(request);
  await until(requests[0], thrown);
  await until(requests[1], { outcome: "unknown" });
  await until(requests[2], refused);
  expect(agent.model.inputs).toHaveLength(1);
});

test("the tool's input guardrails see a call before any approver, and an edit before it runs", async () => {
  const run = async ({ toolCall }) =>
    JSON.parse(toolCall.arguments).cents > 100 ? guardrail.rejectContent("Over the limit.") : guardrail.allow();
  const { refund, effects } = createRefundTool({ inputGuardrails: [{ name: "limit", run }] });
  const { startThread, post, decideAndWait, approve } = await startAgentService(
    createDeskAgent([refund], [createRefundCall(500), createRefundCall(5)]),
  );
  const { requests, request } = await startThread();
  expect(requests).toMatchObject([{ args: { cents: 5 } }]);
  const { body } = await post("ana", `/v1/requests/${request.id}/versions`, { version: 1, args: { cents: 700 } });
  expect((await decideAndWait(approve, body)).values.finalOutput).toMatch(
    /^Over the limit\..*Failed\..*Over the limit\.$/s,
  );
  expect(effects).toEqual([]);
});

test("unparsable calls are returned to the model, and create no request", async () => {
  const { refund, effects } = createRefundTool();
  const { startThread } = await startAgentService(
    createDeskAgent([refund], [["refund", "{oops"]], [["refund", "[]"]], [createRefundCall("five")]),
  );
  const { status, values } = await startThread();
  expect(status).toBe("done");
  expect(values.finalOutput).toMatch(/^.*JSON.*\nInvalid call.*object.*\nInvalid call.*cents.*$/);
  expect(effects).toEqual([]);
});

test("new input cancels the waiting call, and the model receives the cancellation and the completed result", async () => {
  const { refund, effects } = createRefundTool();
  const agent = createDeskAgent([refund], [createRefundCall(5), createRefundCall(6)]);
  const { startThread, decideAndWait, approve, post, service } = await startAgentService(agent);
  const { id, requests } = await startThread();
  const five = requests.find(({ args }) => args.cents === 5);
  await decideAndWait(approve, five);
  await post("bot", `/v1/threads/${id}/input`, { input: { input: "Stop" }, onPending: "cancel" });
  await service.wait(id);
  const modelInput = agent.model.inputs.at(-1).map((item) => item.output ?? item.arguments ?? item.content);
  const cancelled = expect.stringMatching(/^Cancelled/);
  expect(modelInput).toEqual(["Refund me", '{"cents":5}', "Refunded 5.", '{"cents":6}', cancelled, "Stop"]);
  expect(effects).toEqual([{ cents: 5 }]);
});

test("approvers see the defaults that the tool would apply", async () => {
  const lines = z.array(z.object({ account: z.string().default("main") }));
  const { refund, effects } = createRefundTool({
    parameters: z.object({ currency: z.string().default("eur"), lines }),
  });
  const { startThread, decideAndWait, approve, post } = await startAgentService(
    createDeskAgent([refund], [["refund", { lines: [{}] }]]),
  );
  const { request } = await startThread();
  expect(request.args).toEqual({ currency: "eur", lines: [{ account: "main" }] });
  const edit = await post("ana", `/v1/requests/${request.id}/versions`, { version: 1, args: { lines: [] } });
  expect(edit.status).toBe(400);
  await decideAndWait(approve, request);
  expect(effects).toEqual([request.args]);
});

test("a tool can serialize its config, as some models do, and can return an image in bytes", async () => {
  const image = { type: "image", image: { data: new Uint8Array([1, 2, 3]), mediaType: "image/png" } };
  const execute = () => (JSON.stringify(getConfig().configurable).includes("s3cret") ? "Leaked" : image);
  const { refund } = createRefundTool({ execute });
  const agent = createDeskAgent([refund], [createRefundCall(5)]);
  const { startThread, decideAndWait, approve } = await startAgentService(agent, {
    context: () => ({ token: "s3cret" }),
  });
  await decideAndWait(approve, (await startThread()).request);
  expect(agent.model.inputs.at(-1).at(-1).output).toEqual([
    { type: "input_image", image: "data:image/png;base64,AQID" },
  ]);
});

test("maxTurns stops a model whose every call the policy allows, also inside a tool", async () => {
  const { refund, effects } = createRefundTool();
  const looping = createDeskAgent([refund], ...Array(20).fill([createRefundCall(5)]));
  const outer = createDeskAgent(
    [looping.asTool({ toolName: "inner", runOptions: { maxTurns: 4 } })],
    [["inner", { input: "" }]],
  );
  const options = { runner, maxTurns: 3, tools: { refund: "draft" } };
  const graphs = { looping: gatedAgent(looping, options), outer: gatedAgent(outer.clone({ name: "Outer" }), options) };
  const { post, service } = await startService({ graphs });
  const run = async (graph, context?) =>
    service.wait((await post("bot", "/v1/threads", { graph, input: { input: "Go", context } })).body.id);
  expect([(await run("looping")).error.message, effects.length]).toEqual(["Max turns (3) exceeded", 3]);
  expect([(await run("outer")).values.finalOutput, effects.length]).toEqual([
    expect.stringMatching(/An error occurred/),
    7,
  ]);
  expect((await run("looping", "c7")).error.message).toMatch(/`context` is not an object/);
});

test("a tool with a tier is evaluated by the policy regardless of needsApproval", async () => {
  const { refund, effects } = createRefundTool({ needsApproval: false });
  const { startThread } = await startAgentService(createDeskAgent([refund], [createRefundCall(5)]), {
    tools: { refund: "purchase" },
  });
  expect((await startThread()).request).toMatchObject({ status: "pending", tier: "purchase" });
  expect(effects).toEqual([]);
});

test("an approval that the service could not enforce fails the thread", async () => {
  const call = { type: "shell_call", callId: "1", status: "completed", action: { commands: ["true"] } };
  const model = createAgentsSdkModel();
  const respond = model.getResponse;
  model.getResponse = async (request) => ({ ...(await respond(request)), output: [call] });
  const shell = shellTool({ needsApproval: true, shell: { run: () => expect.unreachable() } });
  const { post, service } = await startAgentService(new Agent({ name: "Ops", tools: [shell], model }));
  const { body } = await post("bot", "/v1/threads", { graph: "desk", input: { input: "Go" } });
  expect(await service.wait(body.id)).toMatchObject({ status: "failed", error: { code: "unsupported_approval" } });
});

test("outside the service the agent is unchanged", async () => {
  const { refund, effects } = createRefundTool();
  const agent = createDeskAgent([refund], [createRefundCall(5)]);
  gatedAgent(agent);
  const { state, interruptions } = await runner.run(agent, "Refund me");
  state.approve(interruptions[0]);
  expect((await runner.run(agent, state)).finalOutput).toBe("Refunded 5.");
  expect(effects).toEqual([{ cents: 5 }]);
});

test("two agents' tools may share a name, and two graphs a tool", async () => {
  const other = new Agent({ name: "EU desk", tools: [createRefundTool().refund] });
  const agent = createDeskAgent([createRefundTool().refund], [createRefundCall(5)]).clone({ handoffs: [other] });
  const { run } = await startService({
    graphs: { a: gatedAgent(agent, { runner }), b: gatedAgent(agent, { runner }) },
  });
  expect((await run("b", { input: "Go" })).request.action).toBe("Desk.refund");
});

test.for([
  [{ tools: { refnd: "send" } }, /"refnd", which is not a tool.*The tools are: refund/],
  [{ tools: { refund: "sned" } }, /"sned" is not one of/],
  [{ tools: { refund: { teir: "send" } } }, /teir/],
  [{ tool: {} }, /The options are: tools/],
])("the invalid option %j is rejected by name", ([options, message]) => {
  expect(() => gatedAgent(createDeskAgent([createRefundTool().refund]), options)).toThrow(message);
});
