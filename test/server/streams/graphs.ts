// Graphs for the stream tests, which also run in a child process.
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";

const State = Annotation.Root({ ...MessagesAnnotation.spec, args: Annotation, end: Annotation });

const createModelNode = (text: string) => async (_state, config) => {
  config.writer?.({ saying: text });
  return { messages: [await new FakeListChatModel({ responses: [text] }).invoke("hi", config)] };
};

/** Streams "before", waits for the approval of `action`, and streams "after". */
export const createChatGraph = (action) =>
  new StateGraph(State)
    .addNode("before", createModelNode("before"))
    .addNode("call", gated(action, { args: (state) => state.args, update: ({ status }) => ({ end: status }) }))
    .addNode("after", createModelNode("after"))
    .addEdge(START, "before")
    .addEdge("before", "call")
    .addEdge("call", "after")
    .compile();

export function createNestedGraph(options = {}) {
  const inner = new StateGraph(State).addNode("inner", createModelNode("in")).addEdge(START, "inner").compile();
  return new StateGraph(State)
    .addNode("outer", createModelNode("out"))
    .addNode("nested", inner)
    .addEdge(START, "outer")
    .addEdge("outer", "nested")
    .compile(options);
}

/** Emits `count` custom chunks, each padded to `size` characters, and calls `afterChunk` after each. */
export const createCounterGraph = (afterChunk: (index: number) => unknown = () => {}) =>
  new StateGraph(Annotation.Root({ count: Annotation<number>, size: Annotation<number> }))
    .addNode("emit", async ({ count, size = 0 }, config) => {
      for (let index = 0; index < count; index++) {
        config.writer?.({ index, padding: "x".repeat(size) });
        await afterChunk(index);
      }
      return {};
    })
    .addEdge(START, "emit")
    .compile();
