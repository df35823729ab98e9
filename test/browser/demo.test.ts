import { setTimeout } from "node:timers/promises";
import { AxeBuilder } from "@axe-core/playwright";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { startDemo } from "../server/demo/support.js";
import { findChromium } from "../support/programs.js";

test("the printed link leads to an approved email, and a new ticket stays text", { timeout: 180_000 }, async () => {
  const [demo, browser] = await Promise.all([startDemo(), chromium.launch({ executablePath: findChromium() })]);
  onTestFinished(() => browser.close());
  const page = await (await browser.newContext({ viewport: { width: 375, height: 800 } })).newPage();
  const link = (name) => page.getByRole("link", { name });
  const getRegion = (name) => page.getByRole("region", { name });

  await page.goto(demo.link);
  expect(page.url()).toBe(`${demo.url}/`);
  await link(/Where is my pan/).click();
  await page.getByRole("button", { name: /^Approve/ }).click();
  await expect.poll(() => demo.mail()).toHaveLength(1);
  await link(/mail and tickets/).click();
  await getRegion("Mail that the agent sent").getByText("Your order 1041").waitFor();

  const markup = '<img src="x" onerror="document.title = 1"><a href="/">a link</a>';
  await page.getByLabel("Subject").fill(markup);
  await page.getByLabel("Message").fill(`Đơn hàng của tôi?\n${markup}`);
  // The delay keeps the form on screen for the second click.
  await page.route("**/demo/tickets", async (route) => {
    const response = await route.fetch({ maxRedirects: 0 });
    await setTimeout(300);
    await route.fulfill({ response });
  });
  await page.getByRole("button", { name: "Send the ticket" }).dblclick({ delay: 60 });
  await link(`Review: Send “Re: ${markup}”`).waitFor();
  expect((await demo.json("/v1/threads?graph=desk")).items).toHaveLength(6);

  // The page follows without a reload, and an open notification stays open as another arrives.
  await getRegion("Notifications to the reviewer").locator("summary").last().click();
  await demo.decide(await demo.request(2, "update_customers"));
  await demo.decide(await demo.request(2, "countersign:question"), "deny");
  await getRegion("Notifications to the reviewer").getByText("Re: I have moved").first().waitFor({ state: "attached" });
  await demo.decide(await demo.request(6, "send_email"));
  await getRegion("Mail that the agent sent").getByText(`Re: ${markup}`).waitFor();
  expect(await page.locator("img, main a[href='/']").count()).toBe(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);
  }

  await getRegion("Notifications to the reviewer").getByRole("link").first().click();
  await page.waitForURL(/\/requests\//);

  await link("Threads").click();
  await link(/return-1.*Done/).waitFor();
  await link(/return-2 No courier serves Seattle.*Failed/).click();
  await page.getByText(/^After (inspect, count_stock|count_stock, inspect)/).click();
  await page.getByRole("button", { name: "Edit state and fork" }).click();
  const state = page.getByRole("textbox", { name: "State" });
  await state.fill((await state.inputValue()).replace("Seattle", "Leeds"));
  await page.getByRole("button", { name: "Create fork" }).click();
  await getRegion("Timeline").getByText("collect it in Leeds").waitFor();

  await link("Threads").click();
  await link(/return-3.*What is its condition/).click();
  await getRegion("Graph").getByText("Waiting at inspect › ask_staff").waitFor();
  await page.getByLabel("Condition").selectOption("used");
  await page.getByLabel("Can it be sold again?").selectOption("Yes");
  await page.getByRole("button", { name: "Send answer" }).click();
  await getRegion("Timeline").getByText('It is graded "used"').waitFor();
});
