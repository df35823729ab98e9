// Graphs that reach each state in which a thread can be operated on.
import { Annotation, interrupt, Send, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { CallState } from "./service.js";

const createSingleNodeGraph = (node) =>
  new StateGraph(CallState).addNode("node", node).addEdge(START, "node").compile();

export const questionGraph = createSingleNodeGraph(() => ({ end: interrupt("Which account?") }));
export const echoGraph = createSingleNodeGraph((_, config) => ({ end: config.configurable.thread_id }));
export const failingGraph = createSingleNodeGraph(() => {
  throw new Error("The node failed.");
});

/** Calls `action` `count` times in parallel. */
export const createFanOutGraph = (action) =>
  new StateGraph(Annotation.Root({ count: Annotation, cents: Annotation }))
    .addNode("call", gated(action, { args: ({ cents }) => ({ cents }), update: () => ({}) }))
    .addConditionalEdges(START, ({ count }) =>
      Array.from({ length: count }, (_, index) => new Send("call", { cents: index + 1 })),
    )
    .compile();
