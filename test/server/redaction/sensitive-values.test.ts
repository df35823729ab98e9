import { deny, gatedTools, InvalidArguments, review } from "countersign";
import { createAgent } from "langchain";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../../support/model.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

const PIN = "7391-QX";
const addPin = (args) => ({ ...args, pin: PIN });

async function startCall(actionOptions, args, options = {}) {
  const action = createRecordingAction(actionOptions);
  const kit = await startService({ graphs: { call: createSingleCallGraph(action) }, ...options });
  const thread = await kit.run("call", { args });
  const [request] = (await kit.get("audit", `/v1/requests?thread=${thread.id}`)).body.items;
  return { ...kit, action, thread, request };
}

describe("a reason", () => {
  test("from the policy is redacted, in whatever form it quotes the value", async () => {
    const policy = ({ args }) => deny(`Blocked: ${[...args.pin].reverse().join("")}`);
    const options = { resolve: addPin, sensitive: ["pin"] };
    const { thread, request, get } = await startCall(options, { cents: 1 }, { policy });
    const versions = (await get("bot", `/v1/requests/${request.id}/versions`)).body;
    expect(thread.values.end).toMatchObject({ status: "denied", reason: expect.stringContaining("withheld") });
    expect(JSON.stringify([thread, request, versions])).not.toContain("Blocked");
  });

  test("in an error that the policy throws is redacted", async () => {
    const policy = ({ args }) => Promise.reject(new InvalidArguments(args.pin));
    const { thread } = await startCall({ resolve: addPin, sensitive: ["pin"] }, { cents: 1 }, { policy });
    expect(thread.error).toEqual({ code: "policy_failed", message: expect.not.stringContaining(PIN) });
  });

  test.each([
    ["Too much", "Too much"],
    ["73 91 qx is wrong", expect.stringContaining("withheld")],
  ])(
    "%j from a reviewer is returned to the thread unless it quotes an earlier version's value",
    async (reason, expected) => {
      const schema = z.object({ cents: z.int(), pin: z.string().optional() });
      const options = { schema, resolve: (args) => ({ pin: PIN, ...args }), sensitive: ["pin"] };
      const kit = await startCall(options, { cents: 1 });
      const edit = { version: 1, args: { cents: 1, pin: "0000-AA" } };
      await kit.deny((await kit.post("ana", `/v1/requests/${kit.request.id}/versions`, edit)).body, "ana", { reason });
      expect((await kit.service.wait(kit.thread.id)).values.end.reason).toEqual(expected);
      expect((await kit.read(kit.request)).reason).toEqual(expected);
      expect((await kit.get("bot", `/v1/requests/${kit.request.id}/answer`)).body.reason).toEqual(expected);
      expect((await kit.read(kit.request, "ana")).reason).toBe(reason);
    },
  );
});

test("the user's message is redacted from sibling calls, and after an edit removes the field", async () => {
  const pay = createRecordingAction({
    schema: z.object({ cents: z.int(), pin: z.string().optional() }),
    sensitive: ["pin"],
  });
  const lookup = createRecordingAction({ name: "lookup", tier: "read" });
  const lookupCall = [{ name: "lookup", args: { cents: 1 } }];
  const payCall = [{ name: "refund", args: { cents: 1, pin: "7391" } }];
  const model = createScriptedModel([lookupCall, payCall, "paid", lookupCall, "found", lookupCall]);
  const agent = createAgent({ model, tools: gatedTools([pay, lookup]) });
  const { run, post, get, read, approve, service } = await startService({ graphs: { agent } });
  const { id, request } = await run("agent", createUserInput("My pin is seven three nine one"));
  const edited = (await post("ana", `/v1/requests/${request.id}/versions`, { version: 1, args: { cents: 1 } })).body;
  await approve(edited);
  await service.wait(id);
  await run("agent", createUserInput("Was it 73 91?"), { threadId: id });
  await run("agent", createUserInput("Thank you"), { threadId: id });
  const { items } = (await get("audit", `/v1/requests?thread=${id}`)).body;
  expect(items.map(({ context }) => context?.request)).toEqual([undefined, undefined, undefined, "Thank you"]);
  expect((await read(request, "ana")).context.request).toContain("seven");
});

test("a fork inherits the sensitive values of its original", async () => {
  const pay = createRecordingAction({ schema: z.object({ pin: z.string() }), sensitive: ["pin"] });
  const lookup = createRecordingAction({ name: "lookup", display: ({ query }) => ({ title: query }) });
  const model = createScriptedModel([
    [{ name: "refund", args: { pin: PIN } }],
    [{ name: "lookup", args: { cents: 1, query: PIN } }],
  ]);
  const agent = createAgent({ model, tools: gatedTools([pay, lookup]) });
  const { run, post, get, approve, service } = await startService({ graphs: { agent } });
  const { id, request } = await run("agent", createUserInput(`My pin is ${PIN}`));
  await approve(request);
  await service.wait(id);
  const fork = await service.wait((await post("bot", `/v1/threads/${id}/fork`)).body.id);
  const { items } = (await get("audit", `/v1/requests?thread=${fork.id}`)).body;
  expect(items).toMatchObject([{ action: "lookup", hidden: ["query"] }]);
  expect(JSON.stringify(items)).not.toContain(PIN);
  expect((await get("audit", `/v1/requests?q=${PIN}`)).body.items).toEqual([]);
});

test("a requester cannot confirm a guess by whether it is hidden", async () => {
  const { request, read } = await startCall({ resolve: addPin, sensitive: ["pin"] }, { cents: 1, guess: PIN });
  expect((await read(request, "bot")).hidden).toEqual(["pin"]);
  expect(request.hidden).toEqual(["pin", "guess"]);
});

describe("a sensitive path", () => {
  const card = z.object({ label: z.string(), pin: z.string().optional() });
  const schema = z.object({ card: card.nullable(), spares: z.array(card).optional() });
  const args = { card: { label: "main", pin: PIN }, spares: [{ label: "spare", pin: "5555" }, { label: "old" }] };

  test("is hidden at any depth, and stays editable", async () => {
    const sensitive = ["card.pin", "spares.pin"];
    const { request, post, approve, service, thread, action } = await startCall({ schema, sensitive }, args);
    expect(request.hidden).toEqual(sensitive);
    expect(request.args).toEqual({ card: { label: "main" }, spares: [{ label: "spare" }, { label: "old" }] });
    const edit = { version: 1, args: { card: { label: "new", pin: "1111" } } };
    await approve((await post("ana", `/v1/requests/${request.id}/versions`, edit)).body);
    const { end } = (await service.wait(thread.id)).values;
    expect([end.edited, end.withheld]).toEqual([{ card: { label: "new" } }, true]);
    expect(action.effects).toEqual([edit.args]);
  });

  test.each(["pin", "card.PIN", "spares.0.pin", "card.label.pin"])(
    "%s, which matches no field, is rejected",
    async (path) => {
      expect(() => createRecordingAction({ schema, sensitive: [path] })).toThrow(path);
      const { thread, request } = await startCall({ schema, sensitive: [path], resolve: (input) => input }, args);
      expect([thread.error, request]).toEqual([
        { code: "invalid_option", message: expect.stringContaining(path) },
        undefined,
      ]);
    },
  );

  test("may be absent from a call where it is optional", async () => {
    const resolve = (input) => ({ ...input, token: undefined, accounts: [], owner: null });
    const sensitive = ["card.pin", "spares.pin", "token", "accounts.iban", "owner.ssn"];
    const { request } = await startCall({ schema, sensitive, resolve }, { card: null });
    expect(request).toMatchObject({ status: "pending", hidden: [] });
  });

  test("also covers a request that was stored before it was declared, and keeps its digest", async () => {
    const before = await startCall({ schema }, args, { policy: () => review() });
    await before.service.close();
    const graphs = { call: createSingleCallGraph(createRecordingAction({ schema, sensitive: ["card.pin"] })) };
    const request = await (await startService({ graphs, stored: before.stored })).read(before.request);
    expect([request.digest, request.args.card]).toEqual([before.request.digest, { label: "main" }]);
  });
});
