import { ToolMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { Command, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { decodeToolOutput } from "../../graphs/tool-output.js";

const decode = (result, fields = {}) =>
  decodeToolOutput(
    tool(() => "", { name: "act", ...fields }),
    JSON.parse(JSON.stringify(result)),
    "call",
  );

test("results that format 1 stored are replayed", () => {
  const blocks = [{ type: "text", text: "Chart" }];
  expect(decode("Sent")).toMatchObject({ content: "Sent", status: "success", tool_call_id: "call" });
  expect(decode({ id: 7 }).content).toBe('{"id":7}');
  expect(decode([blocks, { rows: 1 }], { responseFormat: "content_and_artifact" })).toMatchObject({
    content: blocks,
    artifact: { rows: 1 },
  });
});

test("a Command that format 1 stored updates the state and routes the graph", async () => {
  const update = { messages: [new ToolMessage({ tool_call_id: "call", content: "Stored" })] };
  const command = decode({ lg_name: "Command", update, goto: [new Send("next", { text: "Sent" })] });
  expect(command).toBeInstanceOf(Command);
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("tools", () => command, { ends: ["next"] })
    .addNode("next", ({ text }) => ({ messages: [text] }))
    .addEdge(START, "tools")
    .compile();
  expect((await graph.invoke({ messages: [] })).messages).toMatchObject([
    { type: "tool", content: "Stored" },
    { content: "Sent" },
  ]);
});
