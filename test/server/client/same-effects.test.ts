// Over every transport, a call has the same effects and the same tool message as in a native graph.
import { Agent, tool } from "@openai/agents";
import { gatedTools } from "countersign";
import { createClient } from "countersign/client";
import { gatedAgent } from "countersign/openai-agents";
import { createAgent } from "langchain";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { advanceClock } from "../../../server/store/testing.js";
import { createScriptedModel, createUserInput } from "../../support/model.js";
import { createRecordingAction, startService } from "../../support/service.js";
import {
  connectMcpClient,
  createAgentsSdkModel,
  getRequestMetadata,
  getResultText,
  MODERN,
  runner,
} from "./support.js";

const refund = createRecordingAction({ execute: ({ cents }) => `Refunded ${cents}.` });
const { effects } = refund;
const model = () =>
  createScriptedModel((messages, turn) => (turn ? messages.at(-1).text : [{ name: "refund", args: { cents } }]));
const graphs = {
  native: createAgent({ model: model(), tools: gatedTools([refund]) }),
  openai: gatedAgent(
    new Agent({
      name: "Desk",
      model: { getResponse: (request) => createAgentsSdkModel([["pay_back", { cents }]]).getResponse(request) },
      tools: [
        tool({
          ...{ name: "pay_back", description: "", needsApproval: true, parameters: z.object({ cents: z.int() }) },
          execute: (args) => refund.definition.execute(args),
        }),
      ],
    }),
    { runner },
  ),
};

let [harness, address, cents] = [undefined, undefined, 1000];
async function start() {
  harness = await startService({
    keep: true,
    stored: harness?.stored,
    graphs,
    actions: [refund],
    mcp: { wait: "50ms" },
  });
  address = await harness.service.listen({ port: address?.port ?? 0 });
}
beforeAll(start);
afterAll(() => harness.service.close());

const client = () => createClient({ url: address.url, key: "bot" });

/** Each makes the call, and returns a function that waits for the tool message. */
const createGraphTransport = (graph, input, getMessage) => async () => {
  const { id } = await harness.run(graph, input);
  return async () => {
    await expect.poll(async () => (await harness.service.wait(id)).status).toBe("done");
    return getMessage((await harness.service.wait(id)).values);
  };
};
const createMcpTransport = (options) => async () => {
  const mcp = await connectMcpClient(address.url, "bot", options);
  const { handle } = getRequestMetadata(await mcp.callTool({ name: "refund", arguments: { cents } }));
  return async () => {
    const wait = () => mcp.callTool({ name: "countersign_wait", arguments: { handle } }).then(getResultText);
    await expect.poll(wait).not.toMatch(/^Not \w+ yet/);
    return wait().finally(() => mcp.close());
  };
};
const transports = {
  "a native graph": createGraphTransport(
    "native",
    createUserInput("Refund me"),
    ({ messages }) => messages.at(-1).text,
  ),
  "the OpenAI Agents SDK": createGraphTransport("openai", { input: "Refund me" }, ({ finalOutput }) => finalOutput),
  "the client": async () => {
    const getAgentMessage = client().call({ action: "refund", args: { cents } });
    return async () => (await getAgentMessage).message;
  },
  "the client's LangChain tools": async () => {
    const getAgentMessage = createAgent({ model: model(), tools: await client().tools() }).invoke(
      createUserInput("Refund me"),
    );
    return async () => (await getAgentMessage).messages.at(-1).text;
  },
  "MCP 2025-11-25": createMcpTransport({}),
  "MCP 2026-07-28": createMcpTransport(MODERN),
};

describe.for(Object.keys(transports))("through %s", (transport) => {
  async function call() {
    cents++;
    effects.length = 0;
    const getAgentMessage = await transports[transport]();
    const pending = async () => (await harness.get("ana", "/v1/requests?status=pending")).body.items;
    await expect.poll(pending, { interval: 10 }).toHaveLength(1);
    expect(effects).toEqual([]);
    return { getAgentMessage, request: (await pending())[0] };
  }

  test("a double click has one effect", async () => {
    const { getAgentMessage, request } = await call();
    await Promise.all([harness.approve(request), harness.approve(request), harness.approve(request, "ben")]);
    expect(await getAgentMessage()).toBe(`Refunded ${cents}.`);
    expect(effects).toEqual([{ cents }]);
  });

  test("a denial has none, and its reason reaches the agent, but not its note", async () => {
    const { getAgentMessage, request } = await call();
    await harness.deny(request, "ana", { reason: "Too much.", note: "Suspicious" });
    expect(await getAgentMessage()).toMatch(/^Denied\. A person refused.* Reason: Too much\.$/);
    expect(effects).toEqual([]);
  });

  test("an edit runs as edited, and the agent is told", async () => {
    const { getAgentMessage, request } = await call();
    const { body } = await harness.post("ana", `/v1/requests/${request.id}/versions`, {
      version: 1,
      args: { cents: 5 },
    });
    expect((await harness.approve(request)).status).toBe(409);
    await harness.approve(body);
    expect(await getAgentMessage()).toMatch(/^A person edited this call.*\{"cents":5\}.*Result: Refunded 5\.$/s);
    expect(effects).toEqual([{ cents: 5 }]);
  });

  test("an expiry has none", async () => {
    const { getAgentMessage, request } = await call();
    const { db, clock } = harness.service.parts;
    await advanceClock(db, 25 * 3_600_000);
    await clock.sync(db);
    expect((await harness.approve(request)).status).toBe(409);
    expect(await getAgentMessage()).toMatch(/^Expired\./);
    expect(effects).toEqual([]);
  });

  test("a restart while it is pending creates no second request", async () => {
    const { getAgentMessage, request } = await call();
    await harness.service.close();
    await start();
    await harness.approve(request);
    expect(await getAgentMessage()).toBe(`Refunded ${cents}.`);
    expect(effects).toEqual([{ cents }]);
  });
});
