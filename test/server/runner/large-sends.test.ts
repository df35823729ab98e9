import { Annotation, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { gatedToolNode, gatedTools, toolCalls } from "countersign";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { createScriptedModel, createUserInput } from "../../support/model.js";
import { createRecordingAction, startService } from "../../support/service.js";

const MB = 1024 * 1024;
const AMOUNTS = [1, 2, 3, 4, 5];

const createToolCallsGraph = (model, actions) =>
  new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
    .addNode("tools", gatedToolNode(actions))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolCalls())
    .addEdge("tools", "model")
    .compile();

test.each([
  ["createAgent", (model, actions) => createAgent({ model, tools: gatedTools(actions) })],
  // These copy the whole state into the `Send` of each call.
  ["createReactAgent", (llm, actions) => createReactAgent({ llm, tools: gatedTools(actions), version: "v2" })],
  ["toolCalls", createToolCallsGraph],
])("%s pauses and resumes five parallel calls with 5 MB of messages", async (_name, createGraph) => {
  const messageLengths = [];
  const action = createRecordingAction();
  const model = createScriptedModel((messages, turn) => {
    messageLengths.push(messages[0].text.length);
    return turn ? "done" : AMOUNTS.map((cents) => ({ name: "refund", args: { cents } }));
  });
  const desk = await startService({ graphs: { agent: createGraph(model, [action]) } });
  const { id, requests } = await desk.run("agent", createUserInput("x".repeat(5 * MB)));
  expect(requests).toHaveLength(AMOUNTS.length);
  await Promise.all(requests.map((request) => desk.approve(request)));
  expect((await desk.service.wait(id)).status).toBe("done");
  expect(action.effects.map(({ cents }) => cents).sort()).toEqual(AMOUNTS);
  expect(messageLengths).toEqual([5 * MB, 5 * MB]);
});

test("each resumed Send has its own arguments, whether or not they equal those of the previous Send", async () => {
  const [first, second] = ["a", "b"].map((letter) => letter.repeat(20_000));
  const sendArgs = [
    { text: first },
    { text: first, sharedKeys: ["text"] },
    "plain",
    { text: first },
    { text: second },
    { text: second },
  ];
  const graph = new StateGraph(
    Annotation.Root({ received: Annotation({ reducer: (all, args) => [...all, args], default: () => [] }) }),
  )
    .addNode("work", (args) => ({ received: args }))
    .addConditionalEdges(START, () => sendArgs.map((args) => new Send("work", args)))
    .compile({ interruptBefore: ["work"] });
  const desk = await startService({ graphs: { graph } });
  const { id } = await desk.run("graph", {});
  await desk.post("bot", `/v1/threads/${id}/resume`, { interruptId: "breakpoint", value: null });
  expect((await desk.service.wait(id)).values).toEqual({ received: sendArgs });
});
