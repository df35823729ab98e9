// The latency that each entry point adds to a call. The action, the model and the reviewer all answer at once.
import { randomBytes } from "node:crypto";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { Agent, RunState, tool } from "@openai/agents";
import { defineAction } from "countersign";
import { createClient } from "countersign/client";
import { gatedAgent } from "countersign/openai-agents";
import { z } from "zod";
import { connectMcpClient, createAgentsSdkModel, MODERN, runner, serveFetch } from "../server/client/support.js";
import { createServiceWithParts } from "../support/parts.js";
import { createUserDirectory } from "../support/people.js";
import { computeMedian, measureMs, openPool, round, sampleInterleaved, withPostgres } from "./measure.js";

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 7);
const SIZES = { small: [20, 5 * ROUNDS], "1 MB": [1_000_000, ROUNDS] };

async function measure(database) {
  let [args, effects, calls] = [{ text: "" }, 0, 0];
  const schema = z.object({ text: z.string() });
  const execute = () => `Effect ${++effects}`;
  const createBenchAgent = (name, needsApproval) =>
    new Agent({
      name,
      tools: [tool({ name, description: name, parameters: schema, needsApproval, execute })],
      model: { getResponse: (request) => createAgentsSdkModel([[name, args]]).getResponse(request) },
    });
  const agents = { read: createBenchAgent("look", false), send: createBenchAgent("post", true) };
  const { people, identity } = createUserDirectory();
  const { pool, ...db } = openPool(database);
  const handler = createMcpHandler(() => {
    const server = new Server({ name: "plain", version: "1" }, { capabilities: { tools: {} } });
    const tools = ["read", "send"].map((name) => ({ name, inputSchema: z.toJSONSchema(schema) }));
    server.setRequestHandler("tools/list", () => ({ tools }));
    server.setRequestHandler("tools/call", () => ({ content: [{ type: "text", text: execute() }] }));
    return server;
  });
  const plain = await serveFetch(handler.fetch);
  const service = await createServiceWithParts({
    ...{ database: pool, schema: db.schema, identity, log: "silent" },
    actions: ["read", "send"].map((name) => defineAction({ name, tier: name, schema, execute })),
    mcp: { upstreams: { plain: { url: plain.url, tools: { read: "read" } } } },
    graphs: {
      read: gatedAgent(agents.read, { runner, tools: { look: "read" } }),
      send: gatedAgent(agents.send, { runner }),
    },
  });
  const { url } = await service.listen({ port: 0 });
  const client = createClient({ url, key: "bot" });
  const [mcp, plainMcp] = [
    await connectMcpClient(url, "bot", MODERN),
    await connectMcpClient(plain.url, "bot", MODERN),
  ];

  async function approve() {
    const parts = service.parts;
    for await (const _ of parts.pubsub.watch("change")) {
      const sql = "select id, version, digest from {schema}.request_rows where status = 'pending'";
      const [{ id, ...seen } = {}] = await parts.db.query(sql);
      if (id) return service.decide(id, { decision: "approve", ...seen }, { as: people.ana });
    }
  }
  const gated = (call) => async (kind) => {
    const [ended] = await Promise.all([call(kind), kind === "send" && approve()]);
    if (ended.graph) await service.wait(ended.id);
  };
  const entryPoints = {
    client: gated((action) => client.call({ action, args })),
    MCP: gated((name) => mcp.callTool({ name, arguments: args })),
    "MCP, to an upstream": gated((name) => mcp.callTool({ name: `plain__${name}`, arguments: args })),
    "MCP upstream alone": (name) => plainMcp.callTool({ name, arguments: args }),
    "OpenAI adapter": gated((graph) => service.invoke(graph, { input: "Go" }, { as: people.bot })),
    "OpenAI SDK alone, in memory": async (kind) => {
      const { state, interruptions } = await runner.run(agents[kind], "Go");
      if (!interruptions.length) return;
      const loaded = await RunState.fromString(agents[kind], state.toString());
      loaded.approve(loaded.getInterruptions()[0]);
      await runner.run(agents[kind], loaded);
    },
  };

  const table = Object.fromEntries(Object.keys(entryPoints).map((name) => [name, {}]));
  for (const [size, [characters, rounds]] of Object.entries(SIZES)) {
    for (const [label, kind] of Object.entries({ read: "read", cycle: "send" })) {
      const sample = (entryPoint) => () => {
        // Each call differs, so that none joins an earlier one, and none can be compressed away.
        args = { text: randomBytes(characters * 0.75).toString("base64") };
        calls++;
        return measureMs(() => entryPoint(kind));
      };
      const samplers = Object.fromEntries(
        Object.entries(entryPoints).map(([name, entryPoint]) => [name, sample(entryPoint)]),
      );
      for (const [name, times] of Object.entries(await sampleInterleaved(rounds, samplers))) {
        table[name][`${label}, ${size}`] = round(computeMedian(times));
      }
    }
  }
  await Promise.all([mcp, plainMcp, plain, service].map((part) => part.close()));
  await db.close();
  if (effects !== calls) throw new Error(`${calls} calls had ${effects} effects.`);
  console.log(
    `Milliseconds a call, one at a time. Medians of ${5 * ROUNDS} interleaved rounds, and of ${ROUNDS} at 1 MB.`,
  );
  console.table(table);
}

export default () => withPostgres(measure);
