import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { startDemo } from "../server/demo/support.js";
import { findChromium } from "../support/programs.js";
import { expectText, getButton } from "./support.js";

test("useStream chats, decides, follows a reviewer, and survives a reload and kill -9", {
  timeout: 240_000,
}, async () => {
  const [demo, browser] = await Promise.all([startDemo(), chromium.launch({ executablePath: findChromium() })]);
  onTestFinished(() => browser.close());
  const context = await browser.newContext({ viewport: { width: 800, height: 900 } });
  const page = await context.newPage();
  const pageErrors = [];
  page.on("pageerror", (error) => pageErrors.push(error.message));
  const messages = page.getByRole("log").getByRole("article");
  const waitForReply = (text) => expectText(page.locator("[aria-busy=false] article").last(), text);
  const waitForPartialReply = () =>
    page.waitForFunction(() =>
      /^I am only(?!.*reviewer)/.test(document.querySelector(".ai:last-child")?.textContent ?? ""),
    );
  const expectShopRow = async (row) => expect((await demo.page()).replace(/(<[^>]+>)+/g, " ")).toContain(row);
  async function sendMessage(text) {
    await page.getByLabel("Message", { exact: true }).fill(text);
    await getButton(page, "Send").click();
  }
  await context.request.get(demo.link, { maxRedirects: 0 });
  await page.goto(`${demo.url}/demo/chat`);

  // A reload in the middle of a reply neither loses nor repeats a token.
  await sendMessage("<b>Hello</b>");
  await waitForPartialReply();
  await page.reload();
  await waitForReply(/^I am only a script, but .* waits for a reviewer\.$/);
  expect(await messages.allInnerTexts()).toEqual(["<b>Hello</b>", expect.not.stringMatching(/script.*script/)]);

  await sendMessage("Change my address to 9 Park Row");
  await getButton(page, "Confirm").click();
  await waitForReply("I have changed your address.");
  await expectShopRow("maya@example.com 9 Park Row");

  // Parallel calls: the first is rejected, and the second edited.
  await sendMessage("Refund $1 of order 1046 and $2 of order 1041");
  await getButton(page.getByRole("form", { name: "Refund $1.00" }), "Reject").click();
  await page.getByRole("form", { name: "Refund $1.00" }).waitFor({ state: "detached" });
  await page.getByLabel("Amount in dollars").fill("3");
  await getButton(page, "Confirm").click();
  await waitForReply("I made no refund. I have refunded $3.00.");
  await expectShopRow("1046 maya@example.com $9.00 $0.00");

  await sendMessage("Refund $40 of order 1041");
  await expectText(page.getByRole("form", { name: "Refund $40.00" }), "Waiting for an approval from the role reviewer");
  expect(await getButton(page, "Confirm").count()).toBe(0);
  const [inspector] = await Promise.all([context.waitForEvent("page"), page.getByText("in the inspector").click()]);
  await getButton(inspector, /^Approve/).click();
  await waitForReply("I have refunded $40.00.");
  await expectShopRow("1041 maya@example.com $64.00 $43.00");
  await inspector.close();

  // A stale resume: the request is edited while the page's polls are blocked.
  await page.route(/\/langgraph\/threads\/[^/]+$/, (route) => route.abort());
  await sendMessage("Refund $4 of order 1046");
  await getButton(page, "Confirm").waitFor();
  const threadId = new URL(page.url()).searchParams.get("thread");
  const headers = { authorization: `Bearer ${await page.locator("main").getAttribute("data-api-key")}` };
  const { requests } = await (await fetch(`${demo.url}/v1/threads/${threadId}`, { headers })).json();
  const { id, args } = requests.find(({ status }) => status === "pending");
  const body = JSON.stringify({ version: 1, args: { ...args, cents: 800 } });
  expect((await fetch(`${demo.url}/v1/requests/${id}/versions`, { method: "POST", headers, body })).ok).toBe(true);
  await getButton(page, "Confirm").click();
  await expectText(page.getByRole("alert"), "Nothing was decided.");
  await expectShopRow("1046 maya@example.com $9.00 $0.00");
  await getButton(page.getByRole("form", { name: "Refund $8.00" }), "Confirm").click();
  await waitForReply("I have refunded $8.00.");
  await expectShopRow("1046 maya@example.com $9.00 $8.00");

  // The process that streams is killed, and its successor restarts the attempt.
  await page.unrouteAll();
  await sendMessage("Hello again");
  await waitForPartialReply();
  demo.child.kill("SIGKILL");
  await demo.ended;
  await startDemo({ DEMO_DIR: demo.folder, PORT: new URL(demo.url).port });
  await page
    .locator("[aria-busy=false] .ai:last-child", { hasText: "waits for a reviewer." })
    .waitFor({ timeout: 60_000 });
  expect((await messages.allInnerTexts()).slice(-2)).toEqual(["Hello again", await messages.nth(1).innerText()]);
  expect(pageErrors).toEqual([]);
});
