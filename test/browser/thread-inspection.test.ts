import { expect, test } from "vitest";
import { createUserInput } from "../support/model.js";
import { expectAccessible, expectText, getButton, getRegion, startInspector } from "./support.js";
import { createThreadGraphs } from "./thread-graphs.js";

const { graphs, refund, model, failures } = createThreadGraphs();
const { open, run, get, post, approve, service, people } = await startInspector({
  graphs,
  ungatedTools: ["search"],
  mayInspect: (user) => ["ana", "rita"].includes(user.id),
});

const readThread = async (id) => (await get("ana", `/v1/threads/${id}?wait=10`)).body;
const listEventTypes = async (id) => (await get("ana", `/v1/threads/${id}/events`)).body.items.map(({ type }) => type);

test("the list shows the threads that mayInspect admits, with its filters in the URL", async () => {
  const page = await open("ana", "/threads");
  await expectText(page.locator("main"), "No threads yet");
  await run("question", {}, { threadId: "Order-17", subject: "maya" });
  await run("searching", createUserInput("Find it."), { threadId: "order-18", as: people.otherBot });
  await page.reload();
  const rows = page.locator("a.row");
  await expectText(rows, /^order-18 .*started by otherBot.*Done.* Order-17 Which colour\?.*maya.*Waiting/);
  await expectAccessible(page);
  await getButton(page, "Filters").click();
  for (const [label, value, expected] of [
    ["Search", "der-17", /^Order-17/],
    ["Starter", "otherBot", /^order-18(?!.*Order-17)/],
    ["From", "2999-01-01", /^$/],
  ]) {
    await page.getByLabel(label).fill(value);
    await expectText(rows, expected);
    await page.getByLabel(label).fill("");
  }
  await page.getByLabel("Status").selectOption("done");
  expect(new URL(page.url()).search).toBe("?status=done");
  await page.getByRole("link", { name: /order-18/ }).click();
  await expectText(getRegion(page, "Timeline"), /Find it. Call to search Result of search · [\d.]+ m?s Agent/);
});

test("an interrupt is in the inbox of those who may answer, with a form from its schema", async () => {
  const { id } = await run("form", {});
  const page = await open("ana", "/");
  await getRegion(page, "Threads that wait for your answer")
    .getByRole("link", { name: /be packed/ })
    .click();
  await getButton(page, "Send answer").click();
  await expectText(getRegion(page, "The graph asks"), "This field is required.");
  await page.getByLabel("Size").selectOption("large");
  await page.getByLabel("Box count").fill("12");
  await page.getByLabel("Is gift").selectOption("No");
  await page.getByLabel("Reason").fill("It is fragile.");
  await getButton(page, "Send answer").click();
  await expectText(page.getByRole("alert"), /boxCount/);
  await expectAccessible(page);
  await page.getByLabel("Box count").fill("2");
  await getButton(page, "Send answer").click();
  await expectText(page.getByRole("status"), "Done");
  await expectText(getRegion(page, "Timeline"), /ana answered a question.*It is fragile./);
  expect((await readThread(id)).values.answer).toEqual({ size: "large", boxCount: 2, isGift: false });
});

test("an answer that comes second is reported as not accepted, and stays on the page", async () => {
  const { id, interrupts } = await run("question", {});
  const page = await open("ana", `/threads/${id}`);
  await page.route("**/resume", async (route) => {
    await post("rita", `/v1/threads/${id}/resume`, { interruptId: interrupts[0].id, value: "red" });
    await readThread(id);
    await route.continue();
  });
  await page.getByLabel("Answer").fill("Dark green");
  await getButton(page, "Send answer").click();
  await expectText(getRegion(page, "Timeline"), "rita answered a question");
  await expectText(page.getByRole("alert"), /Your answer was not accepted.*Dark green/);
  expect((await readThread(id)).values.answer).toBe("red");
});

test("a breakpoint is continued, and the model's tokens arrive before its message is complete", async () => {
  const { id } = await run("chat", createUserInput("Hello."));
  const page = await open("ana", `/threads/${id}`);
  await expectText(getRegion(page, "Paused at a breakpoint"), "The thread stopped before reply.");
  await getButton(page, "Continue").click();
  const timeline = getRegion(page, "Timeline");
  await expectText(timeline, /ana continued from a breakpoint.*Writing… First half, $/);
  model.release();
  await expectText(timeline, /^(?!.*Writing).*First half, second half.$/);
});

test("a subgraph shows its nodes, checkpoints and state, beside a finished parallel branch", async () => {
  const { id, request } = await run("nested", { cents: 500 });
  const page = await open("ana", `/threads/${id}`);
  const graph = getRegion(page, "Graph");
  await expectText(graph, "Waiting at billing › refund");
  await expect.poll(() => graph.locator(".expanded .visited > text").allTextContents()).toEqual(["Start", "price"]);
  await page.getByText("Result of the parallel node count").click();
  await expectText(getRegion(page, "Timeline"), /Why it waits: .*stock twelve left/);
  const steps = getRegion(page, "Checkpoints");
  await steps.getByText("Subgraph billing").click();
  await steps.getByText("After price").click();
  await expectText(steps, "Next: refund What changed fee 50");
  await expectAccessible(page);
  await getButton(graph, "Subgraph billing").press("Enter");
  await expect.poll(() => graph.locator(".expanded").count()).toBe(0);
  await approve(request);
  await expectText(graph, "Done Path: Start → billing + count → End");
});

test("a failure names its node and who may read the cause, and a double click retries or forks once", async () => {
  const id = "failed";
  await service.invoke("nested", { cents: 0 }, { as: people.bot, threadId: id }).catch(() => {});
  const page = await open("admin", `/threads/${id}`);
  await expectText(page.locator(".notice"), /Failed at billing › price graph_error .*its starter, bot, .*mayInspect/);
  expect(await page.locator("main").textContent()).not.toContain("not positive");
  const failureCount = failures.count;
  await getButton(page, "Retry").dblclick({ delay: 60 });
  await page.getByLabel("Reason").fill("The provider is back.");
  await getButton(page, "Retry thread").dblclick({ delay: 60 });
  await expectText(getRegion(page, "Timeline"), /admin retried the thread.*The provider is back./);
  await readThread(id);
  expect(failures.count).toBe(failureCount + 1);

  await getButton(page, "Fork").dblclick({ delay: 60 });
  await getButton(page, "Create fork").dblclick({ delay: 60 });
  await expectText(page.locator(".title"), "acts for bot · forked by admin from failed");
  const forkUrl = page.url();
  expect(await listEventTypes(id)).toEqual(["thread.retried", "thread.forked"]);
  await page.locator(".title").getByRole("link", { name: id }).click();
  await getRegion(page, "Timeline")
    .getByRole("listitem")
    .filter({ hasText: "this thread as" })
    .getByRole("link")
    .click();
  expect(page.url()).toBe(forkUrl);
});

test("a starter reads the cause of a failure, corrects the state and forks from there", async () => {
  const id = "corrected";
  await service.invoke("nested", { cents: 0 }, { as: people.rita, threadId: id }).catch(() => {});
  const page = await open("rita", `/threads/${id}`);
  await expectText(page.locator(".notice"), "Failed at billing › price graph_error The amount is not positive.");
  await getRegion(page, "Checkpoints").getByText("Input received").click();
  await getButton(page, "Edit state and fork").click();
  await page.getByLabel("State").fill('{ "cents": ');
  await expectText(getRegion(page, "Checkpoints"), "That is not JSON");
  await expectAccessible(page);
  await page.getByLabel("State").fill('{ "cents": 700 }');
  await getButton(page, "Create fork").click();
  await expectText(
    getRegion(page, "Timeline"),
    /rita edited the state and forked this thread from corrected.*cents: 700/,
  );
  expect(await readThread(id)).toMatchObject({ status: "failed", values: { cents: 0 } });
  expect(refund.effects).not.toContainEqual({ cents: 700 });
});
