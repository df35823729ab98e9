import { AIMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { createAgent, FakeToolCallingModel } from "langchain";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { allow, askHuman, defineAction, deny, gatedTools, review } from "../../../graphs/index.js";
import { approvalMiddleware } from "../../../graphs/langchain/index.js";
import { createRequestEmail } from "../../../server/notifications/email/templates.js";
import { listAllowedDecisions } from "../../../server/services/chat/approval-interrupt.js";
import { testService } from "../../../server/testing/index.js";
import { postgresUrl } from "../../support/database.js";

const schemas = {
  account: z.enum(["main", "eu"]),
  even: z.object({ count: z.int().refine((count) => count % 2 === 0, "must be even"), unit: z.string().default("kg") }),
  optional: { type: ["boolean", "null"] },
};
const node = new StateGraph(Annotation.Root({ options: Annotation, answer: Annotation }))
  .addNode("ask", async ({ options: { schema = "account", ...options } }) => ({
    answer: await askHuman({ question: "Which account?", schema: schemas[schema], ...options }),
  }))
  .addEdge(START, "ask")
  .compile();

let payoutCount = 0;
const pay = defineAction({
  name: "pay",
  schema: z.object({}),
  resolve: () => ({ pin: "pin-4711-0815" }),
  sensitive: ["pin"],
  execute: () => ++payoutCount,
});
const questionCall = { id: "call-1", name: "ask_human", args: { question: "Which account?", choices: ["main", "eu"] } };
const tools = new StateGraph(MessagesAnnotation)
  .addNode("model", ({ messages }) => {
    const calls = JSON.parse(messages[0].text);
    return { messages: [new AIMessage({ content: "", tool_calls: calls })] };
  })
  .addNode("tools", new ToolNode(gatedTools([askHuman.asTool(), pay])))
  .addEdge(START, "model")
  .addEdge("model", "tools")
  .compile();
const agent = createAgent({
  model: new FakeToolCallingModel({ toolCalls: [[questionCall], []] }),
  tools: [askHuman.asTool({ roles: ["finance"] })],
  middleware: [approvalMiddleware()],
});

let kit;
beforeAll(async () => {
  kit = await testService({
    database: postgresUrl,
    graphs: { node, tools, agent },
    users: { second: { roles: ["reviewer"] }, finance: { roles: ["finance"] } },
    policy: ({ action, args }) =>
      action === "pay" ? review() : args.question === "Password?" ? deny("No passwords.") : allow(),
  });
});
afterAll(() => kit.close());

const startQuestion = async (options = {}) => (await kit.start("node", { options })).requests[0];
const readAnswer = async (request) => (await kit.thread(request)).values.answer;
const startToolCalls = (...calls) =>
  kit.start("tools", { messages: [{ role: "user", content: JSON.stringify(calls) }] });

test("a question waits although the policy allows it, and only a valid answer by its audience ends it", async () => {
  const request = await startQuestion({ roles: ["finance"] });
  expect(request).toMatchObject({ status: "pending", args: { question: "Which account?" } });
  const as = "finance";
  await expect(kit.respond(request, "us", { as })).rejects.toMatchObject({ status: 400 });
  await expect(kit.respond(request, undefined, { as })).rejects.toMatchObject({ status: 400 });
  await expect(kit.respond(request, "eu")).rejects.toMatchObject({ status: 404 });
  await expect(kit.respond(request, "eu", { as: "agent" })).rejects.toMatchObject({ status: 403 });
  await expect(kit.respond({ ...request, digest: "0" }, "eu", { as })).rejects.toMatchObject({ code: "stale_version" });
  await expect(kit.approve(request, { as })).rejects.toThrow("is a question");
  await expect(kit.edit(request, request.args, { as })).rejects.toThrow("cannot be edited");

  await kit.respond(request, "eu", { as });
  expect(await readAnswer(request)).toMatchObject({ status: "approved", result: "eu" });
  expect(await kit.respond(request, "eu", { as })).toMatchObject({ result: "eu", decided: { by: as } });
  await expect(kit.respond(request, "main", { as })).rejects.toMatchObject({ code: "already_decided" });
  expect((await kit.events(request)).map(({ type }) => type)).toEqual(["proposed", "approved", "finished"]);
  const record = await kit.call("GET", `/v1/requests/${request.id}/record`, { as: "auditor" });
  expect(record).toMatchObject({ intact: true, executed: null });
});

test("one of two concurrent answers wins", async () => {
  const request = await startQuestion();
  const results = await Promise.allSettled([
    kit.respond(request, "eu"),
    kit.respond(request, "main", { as: "second" }),
  ]);
  const accepted = results.filter(({ status }) => status === "fulfilled");
  expect(accepted).toHaveLength(1);
  expect((await readAnswer(request)).result).toBe(accepted[0].value.result);
});

test.each([false, null])("%s is an answer", async (value) => {
  const request = await startQuestion({ schema: "optional" });
  await kit.respond(request, value);
  expect(await readAnswer(request)).toMatchObject({ status: "approved", result: value });
});

test("an answer that fails a refinement is followed by a new question", async () => {
  const first = await startQuestion({ schema: "even" });
  await kit.respond(first, { count: 3 });
  const second = (await kit.thread(first)).requests.find(({ status }) => status === "pending");
  expect(second.args.previousError).toContain("must be even");
  await kit.respond(second, { count: 4 });
  expect((await readAnswer(first)).result).toEqual({ count: 4, unit: "kg" });
});

test("a declined, denied or expired question has no result", async () => {
  const [declined, expired] = [await startQuestion(), await startQuestion({ expiresIn: "1m" })];
  await kit.deny(declined, { reason: "Ask sales." });
  await kit.clock.advance("2m");
  const denied = await kit.start("node", { options: { question: "Password?" } });
  const answers = [await readAnswer(declined), await readAnswer(expired), await readAnswer(denied)];
  expect(answers).toMatchObject([{ reason: "Ask sales." }, { status: "expired" }, { deniedBy: "policy" }]);
  expect(answers.filter((answer) => "result" in answer)).toEqual([]);
  await expect(kit.respond(expired, "eu")).rejects.toMatchObject({ code: "expired" });
});

test("neither an email nor a chat offers to approve a question", async () => {
  const request = await kit.request(await startQuestion());
  const replies = { address: "gate@example.com", approve: ["approve"], deny: ["deny"] };
  const { subject, token } = createRequestEmail("https://gate.example", "proposed", request, replies);
  expect([subject, token]).toEqual(["Answer needed: Which account?", undefined]);
  expect(listAllowedDecisions(request)).toEqual(["reject"]);
});

test("a tool's answer approves no call, and is withheld if it quotes a sensitive value", async () => {
  const textCall = { ...questionCall, args: { question: "What is the PIN?" } };
  const { requests } = await startToolCalls(textCall, { id: "call-2", name: "pay", args: {} });
  const [question, payout] = ["call-1", "call-2"].map((id) => requests.find(({ toolCallId }) => toolCallId === id));
  await expect(kit.respond(payout, "yes")).rejects.toThrow("not a question");
  await kit.respond(question, "It is pin-4711-0815");
  expect([(await kit.request(payout)).status, payoutCount]).toEqual(["pending", 0]);
  await kit.deny(payout);
  const thread = JSON.stringify(await kit.thread(question));
  expect(thread).toContain("The answer is withheld");
  expect(thread).not.toContain("4711-0815");
});

test("an agent under approvalMiddleware receives the answer", async () => {
  const { requests } = await kit.start("agent", { messages: [{ role: "user", content: "Pay it." }] });
  expect(requests).toMatchObject([{ context: { request: "Pay it." }, args: { schema: { enum: ["main", "eu"] } } }]);
  await kit.respond(requests[0], "eu", { as: "finance" });
  const { status, values } = await kit.thread(requests[0]);
  expect(status).toBe("done");
  expect(JSON.stringify(values)).toContain('A person answered: \\"eu\\"');
});
