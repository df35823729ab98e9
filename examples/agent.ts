// An agent whose `search` tool runs freely, and whose `send_reply` tool waits for a reviewer.
import { approvalMiddleware } from "countersign/langchain";
import { createService } from "countersign/server";
import { createAgent, FakeToolCallingModel, tool } from "langchain";
import { z } from "zod";

const tools = [
  tool(({ query }) => `${query} ships on Monday`, { name: "search", schema: z.object({ query: z.string() }) }),
  tool(({ text }) => console.log(`Sent: ${text}`), { name: "send_reply", schema: z.object({ text: z.string() }) }),
];

// Use your own model here.
const model = new FakeToolCallingModel({
  toolCalls: [
    [{ id: "1", name: "search", args: { query: "Order 7" } }],
    [{ id: "2", name: "send_reply", args: { text: "Your order ships on Monday." } }],
    [],
  ],
});
const middleware = [approvalMiddleware<typeof tools>({ search: "read", send_reply: "send" })];
const service = await createService({ graphs: { support: createAgent({ model, tools, middleware }) } });

const input = { messages: [{ role: "user", content: "Where is order 7?" }] };
const thread = await service.invoke("support", input, { as: { id: "bot", roles: ["agent"] } });
for (const { id, version, digest, action } of thread.requests) {
  console.log(`Approving ${action}`);
  await service.decide(id, { decision: "approve", version, digest }, { as: { id: "you", roles: ["reviewer"] } });
}
console.log((await service.wait(thread.id)).status);
await service.close();
