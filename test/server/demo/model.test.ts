import { gatedTools } from "countersign";
import { createAgent, initChatModel } from "langchain";
import { expect, test } from "vitest";
import { ScriptedModel } from "../../../graphs/examples/scripted-model.js";
import { createUserInput } from "../../support/model.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

// Such a model turns its whole config into JSON, with whatever the service has put there.
test("a model that is chosen by name works in an agent, and inside an action", async () => {
  const model = await initChatModel("any", { modelProvider: "scripted", providers: { scripted: ScriptedModel } });
  const ask = createRecordingAction({ tier: "read", execute: async () => (await model.invoke("Hello")).text });
  const graphs = { agent: createAgent({ model, tools: gatedTools([ask]) }), call: createSingleCallGraph(ask) };
  const { run } = await startService({ graphs });
  const answer = expect.stringContaining("only a script");
  expect(await run("agent", createUserInput("Hello"))).toMatchObject({
    values: { messages: [{}, { content: answer }] },
  });
  expect(await run("call", { args: { cents: 1 } })).toMatchObject({ values: { end: { result: answer } } });
});
