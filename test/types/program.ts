// A user's program. test/docs.test.ts type-checks it; it is never run. Each directive marks a mistake that must be caught.
import { tool } from "@langchain/core/tools";
import { Annotation, Command, MessagesAnnotation, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { defineAction, gated, gatedTools, Problem } from "countersign";
import { createClient } from "countersign/client";
import {
  createService,
  type GetStateOptions,
  type Service,
  type Thread,
  type UpdateStateOptions,
} from "countersign/server";
import { createAgent } from "langchain";
import { z } from "zod";

const schema = z.object({ orderId: z.string() });
const refund = defineAction({ name: "refund", schema, execute: () => ({ id: "re_1" }) });
const search = tool(async () => "found", { name: "search", schema });
const State = Annotation.Root({
  orderId: Annotation<string>,
  receipt: Annotation<string | undefined>,
  stage: Annotation<"open" | "closed">,
});

const desk = new StateGraph(State)
  .addNode(
    "refund",
    gated(refund, { args: ({ orderId }) => ({ orderId }), update: (end) => ({ receipt: end.result?.id }) }),
  )
  .addNode("literal", gated(refund, { args: (state) => state, update: async () => ({ stage: "closed" }) }))
  .addNode("route", gated(refund, { args: (state) => state, update: () => new Command({ goto: "plain" }) }), {
    ends: ["plain"],
  })
  .addNode("sent", gated(refund, { args: (item: { id: string }) => ({ orderId: item.id }) }))
  .addNode("plain", (state, runtime) => ({ receipt: state.orderId + runtime.configurable?.suffix }))
  .addEdge(START, "refund")
  .compile();

// @ts-expect-error: a state key in `args`
new StateGraph(State).addNode("a", gated(refund, { args: (state) => ({ orderId: state.ordrId }) }));
// @ts-expect-error: an argument's name
new StateGraph(State).addNode("a", gated(refund, { args: (state) => ({ order: state.orderId }) }));
// @ts-expect-error: an update key, next to a valid one
new StateGraph(State).addNode("a", gated(refund, { args: (s) => s, update: () => ({ orderId: "1", recipt: "" }) }));
// @ts-expect-error: an update value
new StateGraph(State).addNode("a", gated(refund, { args: (s) => s, update: () => ({ receipt: 1 }) }));
// @ts-expect-error: a result key
new StateGraph(State).addNode("a", gated(refund, { args: (s) => s, update: (end) => ({ receipt: end.result?.di }) }));
// @ts-expect-error: a state key, with a zod state
new StateGraph(schema).addNode("a", gated(refund, { args: (state) => ({ orderId: state.ordrId }) }));
const builder = new StateGraph(new StateSchema(schema.shape));
// @ts-expect-error: an update key, with a StateSchema
builder.addNode("a", gated(refund, { args: (s) => s, update: (end) => ({ orderId: "", end }) }));
// @ts-expect-error: LangGraph's own checks still apply
new StateGraph(State).addNode("a", (state) => ({ receipt: state.ordrId }));

// Outside `addNode`, the state is untyped unless it is annotated.
new StateGraph(State).addNode("a", ((node) => node)(gated(refund, { args: (state: typeof State.State) => state })));
const standalone = gated(refund, { args: (state) => state.anything, update: (end) => ({ receipt: end.status }) });
new StateGraph(State).addNode("a", standalone);

const tools = gatedTools([refund, search], { search: "read", refund: { tier: "purchase" } });
// @ts-expect-error: a tool's name
gatedTools([refund, search], { serch: "read" });
// @ts-expect-error: a tier
gatedTools([refund, search], { search: "reed" });
// @ts-expect-error: an option
gatedTools([refund, search], { search: { teir: "read" } });

const agent = createAgent({ model: "openai:gpt-5", tools });
const createChat = async () =>
  new StateGraph(MessagesAnnotation)
    .addNode("a", () => ({}))
    .addEdge(START, "a")
    .compile();
const service = await createService({ graphs: { desk, agent, chat: createChat } });
const as = { id: "bot", roles: ["agent"] };

const thread = await service.invoke("desk", { orderId: "A7" }, { as });
thread.values.receipt satisfies string | undefined;
(await service.wait(thread.id)).values.receipt satisfies string | undefined;
(await service.getState(thread.id, { as })).values.messages.length satisfies number;
await service.invoke("agent", { messages: [{ role: "user", content: "Hello" }] }, { as });
await service.invoke("desk", null, { as, threadId: thread.id, checkpointId: "1" });
(await service.invoke("chat", { messages: "Hello" }, { as })).values.messages[0]?.text satisfies string | undefined;
service satisfies Service;
thread satisfies Thread;
await service.getState(thread.id, { as, subgraphs: true } satisfies GetStateOptions);
await service.updateState(thread.id, { receipt: "" }, { as, onPending: "cancel" } satisfies UpdateStateOptions);

// @ts-expect-error: a graph's name
await service.invoke("dsek", { orderId: "A7" }, { as });
// @ts-expect-error: a graph's name, when streaming
service.stream("dsek", { orderId: "A7" }, { as });
// @ts-expect-error: an input key
await service.invoke("desk", { ordrId: "A7" }, { as });
// @ts-expect-error: an input value
await service.invoke("desk", { orderId: 7 }, { as });
// @ts-expect-error: an agent's input key
await service.invoke("agent", { mesages: [] }, { as });
// @ts-expect-error: the input key of a factory's graph
await service.invoke("chat", { mesages: [] }, { as });
// @ts-expect-error: an option
await service.invoke("desk", { orderId: "A7" }, { as, configurabel: {} });
// @ts-expect-error: a key of the values
thread.values.recipt;
// @ts-expect-error: a key of the values, after waiting
(await service.wait(thread.id)).values.recipt;
// @ts-expect-error: a key of a state update
await service.updateState(thread.id, { recipt: "" }, { as });
// @ts-expect-error: a thread's error code
thread.error?.code === "graph_eror";
// @ts-expect-error: a thrown error's code
(error: unknown) => error instanceof Problem && error.code === "request_pendng";
// @ts-expect-error: an error code in the client
(await createClient({ url: "", key: "" }).threads.get("1")).error?.code === "graph_eror";
