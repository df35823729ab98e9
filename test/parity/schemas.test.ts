import { RunnableLambda } from "@langchain/core/runnables";
import { StructuredTool } from "@langchain/core/tools";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import * as zodMini from "zod/mini";
import { z as zod3 } from "zod/v3";
import { createScriptedModel } from "../support/model.js";
import { expectParity, INTEGRATIONS, runApproved } from "./harness.js";
import { createToolProgram } from "./programs.js";

class Money {
  constructor(readonly cents) {}
}

const AT = "2030-01-02T03:04:05.000Z";
const convertText = (convert) => z.string().transform(convert);
const dateSchema = z.object({ at: convertText((text) => new Date(text)) });

const SCHEMAS = {
  "a Date": [dateSchema, { at: AT }],
  "zod 3's coerce.date": [zod3.object({ at: zod3.coerce.date(), count: zod3.number().default(2) }), { at: AT }],
  "nested URLs": [
    z.object({ links: z.array(z.object({ url: convertText((text) => new URL(text)) })) }),
    { links: [{ url: "https://example.com" }] },
  ],
  "a bigint, a Set, bytes and a class": [
    z.object({
      count: convertText(BigInt),
      tags: convertText((text) => new Set(text)),
      bytes: convertText((text) => Buffer.from(text)),
      price: convertText((text) => new Money(Number(text))),
    }),
    { count: "9007199254740993", tags: "ab", bytes: "hi", price: "5" },
  ],
  "a transform that is not idempotent": [
    z.object({ cents: z.number().transform(async (amount) => amount * 100) }),
    { cents: 2 },
  ],
  "a transform of the whole object": [
    z.object({ ids: z.string() }).transform(({ ids }) => ids.split(",")),
    { ids: "a,b" },
  ],
  "defaults and unknown keys": [z.object({ text: z.string().default("x"), note: z.string().optional() }), { other: 1 }],
  "zod/mini": [zodMini.object({ text: zodMini.string() }), { text: "a" }],
  "a JSON Schema": [{ type: "object", properties: { count: { type: "integer" } } }, { count: 1 }],
  "a string": [z.string(), { input: "a" }],
  "no schema": [undefined, {}],
};

const createProgram =
  (createTool, args) =>
  ({ buildAgent, observeModel, recordEffect }) => {
    const model = observeModel(createScriptedModel([[{ name: "act", args }]]));
    return { graph: buildAgent({ model, tools: [createTool((input) => recordEffect(input) ?? { isSent: true })] }) };
  };

class ClassTool extends StructuredTool {
  name = "act";
  description = "A subclass";
  schema = dateSchema;
  constructor(readonly _call) {
    super();
  }
}

describe.each(Object.entries(INTEGRATIONS))("%s", (_, integration) => {
  test.each(Object.keys(SCHEMAS))("passes the arguments of %s", (name) => {
    const [schema, args] = SCHEMAS[name];
    return expectParity(
      createToolProgram(() => "Done", { schema, args }),
      integration,
      { restart: name === "a Date", stream: false },
    );
  });

  test.each([
    ["a subclass of StructuredTool", (run) => new ClassTool(run), false],
    ["a runnable's asTool()", (run) => RunnableLambda.from(run).asTool({ name: "act", schema: dateSchema }), true],
  ])("runs %s", (_, createTool, stream) =>
    expectParity(createProgram(createTool, { at: AT }), integration, { stream }),
  );

  test("reports invalid arguments with LangChain's error, and creates no request", async () => {
    const { requests, observed } = await runApproved(
      createToolProgram(() => "Done", { args: { text: 1 } }),
      integration.gated,
    );
    expect([requests, observed.effects]).toEqual([[], []]);
    const content = expect.stringMatching(/did not match expected schema.*at text.*Please fix/s);
    expect(observed.modelInputs[1].at(-1)).toMatchObject({ status: "error", content });
  });
});

const { gated } = INTEGRATIONS.gatedTools;

test("the reviewer sees and edits JSON, and the tool gets the edited value", async () => {
  const program = createToolProgram(() => "Done", { schema: dateSchema, args: { at: "2029-01-01" } });
  const { requests, observed } = await runApproved(program, gated, { edit: { at: AT } });
  expect(requests[0].args).toEqual({ at: AT });
  expect(observed.effects).toMatchObject([{ at: `Date ${new Date(AT)}` }]);
});

test("the tool gets the approved values of a schema whose output varies", async () => {
  let parseCount = 0;
  const schema = z.object({
    at: convertText(() => new Date(++parseCount * 1e9)),
    key: z.number().default(() => parseCount),
  });
  const { requests, observed } = await runApproved(
    createToolProgram(() => "Done", { schema, args: { at: "soon" } }),
    gated,
  );
  const { at, key } = requests[0].args;
  expect(observed.effects).toMatchObject([{ at: `Date ${new Date(at)}`, key }]);
});

test("an instance that differs from the approved one is not executed", async () => {
  let parseCount = 0;
  const schema = z.object({ price: convertText(() => new Money(++parseCount)) });
  const { observed } = await runApproved(
    createToolProgram(() => "Done", { schema, args: { price: "market" } }),
    gated,
  );
  expect(observed.effects).toEqual([]);
  expect(observed.modelInputs[1].at(-1).content).toMatch(/args.price that differs from the approved value/);
});
