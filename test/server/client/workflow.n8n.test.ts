import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { review } from "countersign";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import shipped from "../../../server/client/n8n/workflow.json" with { type: "json" };
import { root } from "../../support/database.js";
import { startHttp } from "../../support/providers/http.js";
import { createRecordingAction, startService } from "../../support/service.js";
import { getTypeErrors } from "../../support/types.js";
import { N8N, prepareN8n } from "./n8n.js";

const refund = createRecordingAction({
  schema: z.object({ orderId: z.string(), cents: z.int().positive() }),
  execute: ({ cents }) => ({ refunded: cents }),
});
const listEffects = (orderId) => refund.effects.filter((args) => args.orderId === orderId);
const policy = ({ args }) => review({ expiresIn: args.orderId === "expires" ? "5s" : "1h" });

const [trigger, propose, ...rest] = shipped.nodes;
const to = (node, type = "main") => ({ [type]: [[{ node, type, index: 0 }]] });
const variant = (id, nodes, connections) => ({
  ...{ ...shipped, id, name: id, connections },
  nodes: [{ ...trigger, webhookId: id, parameters: { ...trigger.parameters, path: id } }, ...nodes],
});
const proposing = (parameters) => ({ ...propose, parameters: { ...propose.parameters, ...parameters } });
const node = (name, type, typeVersion, parameters, overrides = {}) => ({
  ...{ id: name, name, type, typeVersion, parameters, position: [0, 0], ...overrides },
});

const shortWaitWorkflow = variant("impatient", [proposing({ minutes: 0.02 }), ...rest], shipped.connections);
const many = variant(
  "many",
  [
    node("Split", "n8n-nodes-base.splitOut", 1, { fieldToSplitOut: "body.calls" }),
    proposing({ args: "={{ $json }}" }),
    ...rest,
  ],
  { ...shipped.connections, [trigger.name]: to("Split"), Split: to("Propose") },
);
const agent = (version) =>
  variant(
    `agent${version}`,
    [
      node("Agent", "@n8n/n8n-nodes-langchain.agent", version, { promptType: "define", text: `${version}` }),
      node(
        "Model",
        "@n8n/n8n-nodes-langchain.lmChatOpenAi",
        1.2,
        { model: { __rl: true, mode: "id", value: "scripted" } },
        { credentials: { openAiApi: { id: "model", name: "Model" } } },
      ),
      {
        ...proposing({
          args: "={{ { orderId: $fromAI('orderId'), cents: $fromAI('cents', '', 'number') } }}",
          request: "",
        }),
        ...{ name: "refund", type: `${propose.type}Tool` },
      },
    ],
    { [trigger.name]: to("Agent"), Model: to("Agent", "ai_languageModel"), refund: to("Agent", "ai_tool") },
  );

/** Calls the tool twice, and then outputs the tool results. */
function chat({ body }) {
  const { messages } = JSON.parse(body);
  const version = messages.find(({ role }) => role === "user").content;
  const toolResults = messages.filter(({ role }) => role === "tool");
  const tool_calls = [`agent${version}-1`, `agent${version}-2`].map((orderId) => ({
    ...{ id: orderId, type: "function" },
    function: { name: "refund", arguments: JSON.stringify({ orderId, cents: 70 }) },
  }));
  const content = toolResults.length
    ? { content: toolResults.map(({ content }) => content).join("\n") }
    : { content: null, tool_calls };
  const choice = {
    index: 0,
    message: { role: "assistant", ...content },
    finish_reason: toolResults.length ? "stop" : "tool_calls",
  };
  return {
    body: { id: "chat", choices: [choice], usage: { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 } },
  };
}

let [n8n, model, harness, address, late] = [];
async function startGate() {
  const options = { actions: [refund], policy, proposals: { callbackOrigins: [n8n.url] } };
  harness = await startService({ keep: true, stored: harness?.stored, ...options });
  address = await harness.service.listen({ port: address?.port ?? 0 });
}

beforeAll(async () => {
  [n8n, model] = await Promise.all([prepareN8n(), startHttp(chat)]);
  await startGate();
  await n8n.import("credentials", [
    { id: "countersign", name: "Countersign", type: "countersignApi", data: { url: `${address.url}/`, key: "bot " } },
    { id: "model", name: "Model", type: "openAiApi", data: { url: model.url, apiKey: "none" } },
  ]);
  await n8n.import("workflow", [shipped, shortWaitWorkflow, many, agent(2), agent(3)]);
  await n8n.start();
  // n8n looks for ended waits once a minute, so this one runs beside the other tests.
  late = await n8n.trigger("impatient", { orderId: "late", cents: 100 });
});
afterAll(() => Promise.all([n8n?.remove(), model?.close(), harness?.service.close()]));

async function pending(orderId) {
  const own = async () =>
    (await harness.get("ana", "/v1/requests?status=pending")).body.items.filter(({ args }) => args.orderId === orderId);
  await expect.poll(own).toHaveLength(1);
  return (await own())[0];
}
async function waitForStatus(execution, status) {
  await expect.poll(async () => [status, "error"].includes((await execution()).status)).toBe(true);
  const found = await execution();
  expect(found.status, found.error).toBe(status);
  return found;
}
async function startExecution(orderId) {
  const execution = await n8n.trigger("refund", { orderId, cents: 100, reason: "It broke." });
  const { id } = await waitForStatus(execution, "waiting");
  return { id, execution, request: await pending(orderId), ended: () => waitForStatus(execution, "success") };
}

test("the node's types agree with n8n's", async () => {
  const files = ["Countersign.node.ts", "CountersignApi.credentials.ts"].map((name) =>
    join(root, "server/client/n8n", name),
  );
  const paths = { "n8n-workflow": [join(N8N, "node_modules/n8n-workflow/dist/cjs/index.d.ts")] };
  expect(await getTypeErrors(files, { module: "preserve", paths })).toBe("");
});

test("a double click has one effect, and the workflow continues with its result", async () => {
  const { request, ended } = await startExecution("double");
  expect([request.context.request, listEffects("double")]).toEqual(["It broke.", []]);
  await Promise.all([harness.approve(request), harness.approve(request)]);
  expect((await ended()).outputs.Refunded).toMatchObject([{ requestId: request.id, result: { refunded: 100 } }]);
  expect(listEffects("double")).toHaveLength(1);
});

test("a forged callback does not resume the execution, and a denial takes the other branch", async () => {
  const { id, execution, request, ended } = await startExecution("denied");
  const body = JSON.stringify({ id: request.id, ended: true, outcome: "succeeded" });
  const headers = { "content-type": "application/json" };
  const callbackUrl = `${n8n.url}/webhook-waiting/${id}/propose?signature=${(await execution()).resumeToken}`;
  expect((await fetch(callbackUrl, { method: "POST", headers, body })).status).toBe(200);
  expect(await execution()).toMatchObject({ status: "waiting", at: "Propose" });
  await harness.deny(request, "ana", { reason: "Too late." });
  expect((await ended()).outputs["Not refunded"]).toMatchObject([{ status: "denied", reason: "Too late." }]);
  expect(listEffects("denied")).toEqual([]);
});

test("an edit runs as edited", async () => {
  const { request, ended } = await startExecution("edited");
  const args = { orderId: "edited", cents: 40 };
  await harness.approve((await harness.post("ana", `/v1/requests/${request.id}/versions`, { version: 1, args })).body);
  expect((await ended()).outputs.Refunded).toMatchObject([{ edited: args, result: { refunded: 40 } }]);
  expect(listEffects("edited")).toEqual([args]);
});

test("an expiry takes the other branch", async () => {
  const execution = await n8n.trigger("refund", { orderId: "expires", cents: 100 });
  expect((await waitForStatus(execution, "success")).outputs["Not refunded"]).toMatchObject([{ status: "expired" }]);
  expect(listEffects("expires")).toEqual([]);
});

test("bad arguments stop the execution with the service's error message", async () => {
  const execution = await n8n.trigger("refund", { orderId: "bad", cents: "ten" });
  expect((await waitForStatus(execution, "error")).error).toMatch(/^cents: /);
});

test("each item is a request, and the execution waits for them all", async () => {
  const calls = ["many-1", "many-2"].map((orderId) => ({ orderId, cents: 10 }));
  const execution = await n8n.trigger("many", { calls });
  await harness.deny(await pending("many-1"));
  await harness.approve(await pending("many-2"));
  const { outputs } = await waitForStatus(execution, "success");
  expect([outputs["Not refunded"], outputs.Refunded]).toMatchObject([
    [{ status: "denied" }],
    [{ outcome: "succeeded" }],
  ]);
});

test.for([2, 3])(
  "as a tool of the AI Agent %i, it returns each outcome to the model, across an outage",
  async (version) => {
    const [first, second] = [`agent${version}-1`, `agent${version}-2`];
    const execution = await n8n.trigger(`agent${version}`, {});
    await expect
      .poll(async () => JSON.stringify((await harness.get("ana", "/v1/requests")).body))
      .toContain(`agent${version}`);
    await setTimeout(3000);
    await harness.service.close();
    await setTimeout(2000);
    await startGate();
    // n8n may make the calls one at a time, in an order of its own.
    await Promise.all([
      pending(first).then(harness.approve),
      pending(second).then((request) => harness.deny(request, "ana", { reason: "Only one." })),
    ]);
    const { outputs } = await waitForStatus(execution, "success");
    expect(outputs.Agent[0].output).toMatch(/"refunded":70.*\n.*Denied.*Only one\./);
    expect([listEffects(first).length, listEffects(second).length]).toEqual([1, 0]);
  },
);

test("after n8n's own timeout, the workflow keeps polling the service", async () => {
  await expect.poll(late).toMatchObject({ status: "waiting", at: "Look again later" });
  expect((await late()).outputs.Refunded).toBeUndefined();
  await harness.approve(await pending("late"));
  expect((await waitForStatus(late, "success")).outputs.Refunded).toMatchObject([{ result: { refunded: 100 } }]);
  expect(listEffects("late")).toHaveLength(1);
});

test("both restart while it waits, and it is approved while n8n is down", async () => {
  const { request, ended } = await startExecution("restart");
  await Promise.all([n8n.stop(), harness.service.close()]);
  await startGate();
  await harness.approve(request);
  await n8n.start();
  expect((await ended()).outputs.Refunded).toHaveLength(1);
  expect(listEffects("restart")).toHaveLength(1);
});
