import { Annotation, interrupt, START, StateGraph } from "@langchain/langgraph";
import { gatedTools } from "countersign";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { createRecordingAction } from "../support/service.js";
import { expectAccessible, expectText, getButton, getRegion, startInspector } from "./support.js";

const pay = createRecordingAction({ name: "pay" });
const model = createScriptedModel([
  [{ name: "pay", args: { cents: 5 } }],
  [{ name: "pay", args: { cents: 4 } }],
  "All settled.",
]);
let broken = true;
const State = Annotation.Root({ count: Annotation, answer: Annotation });
const graphs = {
  agent: createAgent({ model, tools: gatedTools([pay]) }),
  asking: new StateGraph(State)
    .addNode("tally", ({ count }) => {
      if (count === 24 && broken) throw new Error("The counter jammed.");
      return { count: count + 1 };
    })
    .addNode("ask", () => ({ answer: interrupt("How many boxes?") }))
    .addEdge(START, "tally")
    .addConditionalEdges("tally", ({ count }) => (count < 15 ? "tally" : "ask"), ["tally", "ask"])
    .compile(),
};
const { open, run, deny, approve, get, service, people } = await startInspector({
  graphs,
  mayInspect: (user) => ["ana", "admin"].includes(user.id),
});

test("a thread shows its current node and its messages, to those who may inspect it", async () => {
  const id = "ticket #7?ä 100%";
  const { request } = await run("agent", createUserInput("Please pay me back."), { threadId: id });
  await deny(request, "ben");
  const [second] = (await service.wait(id)).requests;
  const page = await open("ana", `/requests/${second.id}`);
  await expectText(page.locator("main"), "An earlier call in this thread, pay, was denied by ben");
  await page.getByRole("link", { name: id }).click();
  await expectText(getRegion(page, "Graph"), "Waiting at tools");
  await expectText(
    getRegion(page, "Timeline"),
    /Please pay me back. Call to pay.*cents: 5.*denied by ben.*(Result of|Error from) pay.*cents: 4.*Why it waits: .* Needs 1 vote/,
  );
  await expectAccessible(page);
  await approve(second);
  await expectText(getRegion(page, "Timeline"), /Ran for [\d.]+ m?s.*Agent .*All settled./);

  const outsider = await open("ben", page.url());
  await expectText(getRegion(outsider, "Timeline"), /but not its messages.*cents: 4/);
  await getRegion(outsider, "Checkpoints").locator("summary").first().click();
  await expectText(getRegion(outsider, "Checkpoints"), "Nothing runs after this");
  expect(await outsider.locator("main").textContent()).not.toMatch(/pay me back|All settled/);
  expect(await getButton(outsider, /Fork|Cancel|Retry/).count()).toBe(0);
});

test("each checkpoint shows what changed, and an author's own question is answered", async () => {
  const { id } = await run("asking", { count: 0 });
  const page = await open("ana", `/threads/${id}`);
  const steps = getRegion(page, "Checkpoints");
  await getButton(steps, "Show older").click();
  await steps.getByText("5", { exact: true }).click();
  await expectText(steps, "What changed count 4 5");
  await expectText(getRegion(page, "The graph asks"), "How many boxes?");
  await expectText(getRegion(page, "Graph"), "Path: Start → tally ×15 → ask");
  await page.getByLabel("Answer").fill("false");
  await getButton(page, "Send answer").click();
  await expect.poll(async () => (await get("bot", `/v1/threads/${id}`)).body.values.answer).toBe(false);
});

test("a failed thread needs attention, and an admin retries, forks and cancels it", async () => {
  const id = "jammed";
  await service.invoke("asking", { count: 24 }, { as: people.bot, threadId: id }).catch(() => {});
  const page = await open("admin", "/");
  await getRegion(page, "Needs attention").getByRole("link", { name: "The counter jammed." }).click();
  broken = false;
  await getButton(page, "Retry").click();
  await getButton(page, "Retry thread").click();
  await expectText(getRegion(page, "Graph"), "Waiting at ask");
  await getButton(page, "Fork").click();
  await getButton(page, "Create fork").click();
  await page.getByRole("heading", { name: /^Thread [\da-f-]{36}/ }).waitFor();
  await getButton(page, "Cancel thread").click();
  await page.keyboard.press("Enter");
  await expectText(page.getByRole("status"), "Cancelled");
  expect((await get("bot", `/v1/threads/${id}`)).body.status).toBe("waiting");
});
