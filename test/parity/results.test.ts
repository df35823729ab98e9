import { Document } from "@langchain/core/documents";
import { HumanMessage, RemoveMessage, ToolMessage } from "@langchain/core/messages";
import { Command, MessagesValue, Overwrite, ReducedValue, StateSchema } from "@langchain/langgraph";
import { NotExecuted } from "countersign";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { expectParity, INTEGRATIONS, runApproved, runStock } from "./harness.js";
import { createToolProgram } from "./programs.js";

const PNG = new Uint8Array([137, 80, 78, 71]);
const createBlocks = (data) => [
  { type: "text", text: "A chart" },
  { type: "image", mimeType: "image/png", data },
];
const createAnswer = ({ toolCall }, fields = {}) =>
  new ToolMessage({ tool_call_id: toolCall.id, content: "Answer", ...fields });
const withArtifact = { responseFormat: "content_and_artifact" };
const stateSchema = new StateSchema({
  messages: MessagesValue,
  data: z.any().optional(),
  log: new ReducedValue(
    z.array(z.string()).default(() => ["first"]),
    { reducer: (log, added) => [...log, ...added] },
  ),
});
const withState = { agentOptions: () => ({ stateSchema }) };

const RESULTS = {
  text: [() => "Sent", { metadata: { team: "billing" } }],
  nothing: [() => {}],
  null: [() => null],
  "an empty array": [() => []],
  "an object": [() => ({ zebra: 1, id: 7, at: new Date(0), tags: new Set(["a"]) })],
  "a Date": [() => new Date(0)],
  "a bigint": [() => ({ count: 1n })],
  "data in the shape of an encoded Command": [() => ({ $countersign: "Command", value: { goto: "__end__" } })],
  "blocks with bytes": [() => createBlocks(PNG)],
  "an artifact": [
    () => ["Found", { PNG, file: Buffer.from("a"), ids: new Map([[1, NaN]]), at: new Date(0), url: new URL("a:b") }],
    withArtifact,
  ],
  documents: [() => [{ count: 1 }, [new Document({ pageContent: "Text", id: "1" })]], withArtifact],
  "an artifact in the shape of a Command": [() => ["Found", { lg_name: "Command", goto: "x" }], withArtifact],
  "a ToolMessage": [
    (_, runtime) => createAnswer(runtime, { id: "m1", name: "other", artifact: PNG, additional_kwargs: { a: 1 } }),
  ],
  "a generator's value": [
    async function* () {
      yield { progress: 1 };
      return "Finished";
    },
  ],
  "a direct return": [() => "Final", { returnDirect: true }],
  "custom chunks": [(_, { writer }) => writer({ progress: 1 }) ?? "Written"],
  "the tool's runtime": [
    (_, { toolCallId, state, configurable, tags }) =>
      [toolCallId, state.messages.length, configurable.region, tags.includes("own")].join(),
    { defaultConfig: { configurable: { region: "eu" }, tags: ["own"] } },
  ],
  "a Command with typed state": [
    (_, runtime) =>
      new Command({ update: { data: new Set([PNG]), log: ["added"], messages: [createAnswer(runtime)] } }),
    withState,
  ],
  "a Command with tuples and an Overwrite": [
    (_, runtime) =>
      new Command({
        update: [
          ["log", new Overwrite(["only"])],
          ["messages", [createAnswer(runtime)]],
        ],
      }),
    withState,
  ],
  "a Command with a plain message": [
    (_, { toolCall }) =>
      new Command({ update: { messages: [{ role: "tool", tool_call_id: toolCall.id, content: "Answer" }] } }),
  ],
  "a Command that edits the history": [
    (_, runtime) => {
      const removal = new RemoveMessage({ id: runtime.state.messages[0].id });
      return new Command({ update: { messages: [removal, createAnswer(runtime), new HumanMessage("Continue")] } });
    },
  ],
};

const ERRORS = {
  "a read's error": [() => Promise.reject(new TypeError("x".repeat(5000))), { setting: "read" }, 0],
  "a read's error message": [
    (_, runtime) => createAnswer(runtime, { status: "error", artifact: { code: 1 } }),
    { setting: "read" },
    0,
  ],
  "a read's data with isError": [() => ({ isError: true, rows: 1 }), { setting: "read" }, 0],
  NotExecuted: [() => Promise.reject(new NotExecuted("No stock")), {}, 1],
  "an error that notExecuted accepts": [
    () => Promise.reject(new RangeError("No")),
    { setting: { notExecuted: () => true } },
    1,
  ],
};

const NOTICE = /A person edited this call.*?Result: /g;

describe.each(Object.entries(INTEGRATIONS))("%s", (integrationName, integration) => {
  // The three share their conversion, so only one restarts, streams and edits every kind of result.
  const isExhaustive = (name) => integrationName === "gatedTools" || /blocks|generator|custom|typed state/.test(name);

  test.each(Object.keys(RESULTS))("returns %s", (name) =>
    expectParity(createToolProgram(...RESULTS[name]), integration, {
      restart: isExhaustive(name),
      stream: isExhaustive(name),
    }),
  );

  test.each(Object.keys(ERRORS))("reports %s", (name) => {
    const [run, options, requestCount] = ERRORS[name];
    return expectParity(createToolProgram(run, options), integration, { requestCount, stream: isExhaustive(name) });
  });

  const editedResults = Object.keys(RESULTS).filter((name) =>
    /text|object|blocks|an artifact$|ToolMessage|^a Command/.test(name),
  );
  test.each(editedResults.filter(isExhaustive))("an edit adds only a notice to %s", async (name) => {
    const program = createToolProgram(...RESULTS[name]);
    const { observed } = await runApproved(program, integration.gated, { edit: { text: "b" } });
    const expected = await runStock(program, integration.stock);
    expect(JSON.stringify(observed.modelInputs.at(-1)).match(NOTICE)).toEqual([expect.stringContaining('\\"b\\"')]);
    const withoutNotice = JSON.stringify(observed)
      .replace(NOTICE, "")
      .replaceAll('{"class":"Object","type":"text","text":""},', "");
    expect(JSON.parse(withoutNotice)).toEqual(
      JSON.parse(JSON.stringify({ ...expected, effects: [{ class: "Object", text: "b" }] })),
    );
  });
});

const { gatedTools } = INTEGRATIONS;

test("an image of 1 MB is returned whole", () =>
  expectParity(
    createToolProgram(() => createBlocks(new Uint8Array(2 ** 20).fill(200))),
    gatedTools,
    { stream: false },
  ));

test("a result that is too large to store keeps its text", async () => {
  const program = createToolProgram(() => ["Exported", new Uint8Array(7 * 2 ** 20)], withArtifact);
  const { observed } = await runApproved(program, gatedTools.gated);
  expect(observed.modelInputs[1].at(-1).content).toMatch(/^Exported\n.*larger than 8 MB/);
});

test("an edit is reported for a Command that has no tool message", async () => {
  const program = createToolProgram(() => new Command({ update: { data: 1 } }), withState);
  const { observed } = await runApproved(program, gatedTools.gated, { edit: { text: "b" } });
  expect(observed.state.data).toBe(1);
  expect(observed.modelInputs[1].at(-1)).toMatchObject({
    type: "tool",
    content: expect.stringMatching(/person edited/),
  });
});

test("an output that cannot be read is reported as a success", async () => {
  const artifact = { toJSON: () => JSON.parse("{") };
  const { observed } = await runApproved(
    createToolProgram(() => ["Sent", artifact], withArtifact),
    gatedTools.gated,
  );
  expect(observed.modelInputs[1].at(-1)).toMatchObject({ status: "success", content: expect.stringMatching(/^Done/) });
});

test("the error of an edited call follows the notice", async () => {
  const program = createToolProgram(() => Promise.reject(new NotExecuted("No stock")));
  const { observed } = await runApproved(program, gatedTools.gated, { edit: { text: "b" } });
  expect(observed.modelInputs[1].at(-1).content).toMatch(/^A person edited.*Failed.*No stock$/s);
});
