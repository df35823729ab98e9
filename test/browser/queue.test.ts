import { defineAction, review } from "countersign";
import { expect, test } from "vitest";
import { z } from "zod";
import { expectAccessible, expectText, flushRequests, getButton, getRegion, startInspector } from "./support.js";

const pay = defineAction({
  name: "pay",
  tier: "purchase",
  schema: z.object({ memo: z.string(), cents: z.int().max(100_000), iban: z.string(), due: z.string() }),
  sensitive: ["iban"],
  display: ({ memo, cents }) => ({
    title: `Pay ${memo}`,
    view: { kind: "purchase", items: [{ name: memo, amount: cents }], total: cents, currency: "EUR" },
  }),
  execute: () => ({}),
});
const { open, propose, post, read, until, approve, deny, events } = await startInspector({
  actions: [pay],
  policy: ({ args }) => review({ quorum: args.memo === "quorum" ? 2 : 1 }),
});

const ARGS = { cents: 2500, iban: "DE0212030000", due: "2027-03-01T09:00:00Z" };
const proposePayment = (memo: string, subject?: string) => propose("pay", { memo, ...ARGS }, { subject });
const editRequest = async ({ id, version, args }, changes) => {
  const { status, body } = await post("ben", `/v1/requests/${id}/versions`, {
    version,
    args: { ...args, ...ARGS, ...changes },
  });
  expect(status, body.detail).toBe(200);
};
const expectTitle = (page, memo: string) => page.getByRole("heading", { name: `Pay ${memo}`, exact: true }).waitFor();

test("the queue keeps its filter and position, and repeated presses never reach the next request", async () => {
  const requests = [];
  for (let index = 0; index < 53; index++) {
    requests.push(await proposePayment(`row-${index}`, "queue"));
    if (index === 50) await proposePayment("filtered-out");
  }
  const page = await open("ana", "/?subject=queue");
  await page.getByRole("link", { name: "Pay row-49" }).click();
  await getButton(page, "Edit").click();
  await page.getByLabel("amount in EUR").fill("19.99");
  await getButton(page, "Save and preview").click();
  await getRegion(page, "Changes from version 1 to 2").waitFor();
  await page.getByRole("link", { name: "Next request" }).waitFor();
  await page.keyboard.press("j");
  await expectTitle(page, "row-50");

  await getButton(page, /^Approve/).click({ trial: true });
  // Presses from inside the page keep their rate on a loaded machine.
  await page.evaluate(() => {
    const press = (init) => document.body.dispatchEvent(new KeyboardEvent("keydown", { bubbles: true, ...init }));
    window.pressTimer = setInterval(() => press({ key: "A", ctrlKey: true, shiftKey: true }), 50);
  });
  await expectTitle(page, "row-51");
  await expectText(page.getByRole("status"), "You approved: Pay row-50");
  for (const key of ["d", "e", "j"]) await page.keyboard.press(key);
  await expectAccessible(page);
  await page.evaluate("clearInterval(pressTimer)");
  await flushRequests(page);
  expect(await read(requests[51])).toMatchObject({ status: "pending" });
  expect(await read(requests[49])).toMatchObject({ args: { cents: 1999 } });
  expect(await page.locator("form").count()).toBe(0);

  await page.getByRole("navigation", { name: "Requests" }).getByRole("link", { name: "Inbox" }).click();
  await expectText(page.locator("a:focus"), "Pay row-51");
  await page.keyboard.press("j");
  await expectText(page.locator("a:focus"), "Pay row-52");
});

test("a draft survives Esc, a new version, signing in again and a decision, without its sensitive field", async () => {
  const request = await proposePayment("draft");
  const page = await open("ana", `/requests/${request.id}`, { timezoneId: "Asia/Tokyo", locale: "en-US" });
  const signInAs = async (value: string) => {
    await page.context().addCookies([{ name: "user", value, url: new URL(page.url()).origin }]);
    await page.reload();
  };
  const readStorage = () => page.evaluate("JSON.stringify([{ ...sessionStorage }, { ...localStorage }])");
  await expectText(getRegion(page, "Exact arguments"), /Mar 1, 2027, 6:00:00 PM/);
  await getButton(page, "Deny").click();
  await page.getByLabel("Reason").fill("Wrong customer");
  await page.getByLabel("Private note").fill("Not DE0212030000");
  await page.keyboard.press("Escape");
  await getButton(page, "Edit").click();
  const amount = page.getByLabel("amount in EUR");
  expect(await amount.inputValue()).toBe("25.00");
  await page.getByLabel("iban").fill("FR7630006000");
  await amount.fill("25.505");
  await expectText(getRegion(page, "Edit"), "An amount in EUR has 2 decimals.");
  await amount.fill("2000");
  await getButton(page, "Save and preview").click();
  await expectText(getRegion(page, "Edit"), "Enter at most 1000.00 EUR.");
  await expect.poll(() => amount.evaluate((element) => element === document.activeElement)).toBe(true);
  await amount.fill("25.50");
  expect(await page.getByRole("alert").count()).toBe(0);

  await editRequest(request, { memo: "revised" });
  await getButton(page, "Continue with version 2").click();
  await expect.poll(() => page.getByLabel("memo").inputValue()).toBe("revised");
  await expectText(getRegion(page, "Your changes"), /25.00 EUR 25.50 EUR.*FR7630006000/);
  expect(await readStorage()).not.toMatch(/FR76|DE02/);

  await deny(await until(request, { version: 2 }), "ben");
  await signInAs("nobody");
  await page.getByText("You are not signed in").waitFor();
  await signInAs("ana");
  await expectText(getRegion(page, "Your unsent draft"), "Reason Wrong customer amount in EUR 25.50 Discard");
  await expectAccessible(page);
  await signInAs("ben");
  await getRegion(page, "Approval").waitFor();
  expect(await readStorage()).toBe("[{},{}]");
});

test("a voter is told that an edit dropped their vote, and can withdraw a vote or deny", async () => {
  const request = await proposePayment("quorum");
  await approve(request, "ana");
  await editRequest(request, { cents: 1 });
  const page = await open("ana", `/requests/${request.id}`, { viewport: { width: 375, height: 700 } });
  await expectText(page.locator("main"), "Your vote no longer counts. It was for version 1");
  await getButton(page, /^Approve/).click();
  await getButton(page, "Withdraw my vote").click({ trial: true });
  await getButton(page, "Withdraw my vote").click();
  await getButton(page, /^Approve/).waitFor();
  expect((await events(request)).at(-1)).toMatchObject({ type: "voided", actor: "ana" });
  await getButton(page, /^Approve/).click();
  await getButton(page, "Withdraw my vote").waitFor();
  await getButton(page, "Deny").click();
  await getButton(page, "Deny request").click();
  await expectText(getRegion(page, "Approval"), "Denied by ana");
});

test("a withdrawn vote does not count toward the quorum, and a decided request refuses a withdrawal", async () => {
  const request = await proposePayment("quorum");
  const withdraw = (userId: string, version = 1) => post(userId, `/v1/requests/${request.id}/withdraw`, { version });
  await approve(request, "ana");
  expect((await withdraw("ben")).body.votes).toMatchObject([{ by: "ana" }]);
  expect((await withdraw("ana", 2)).body.code).toBe("stale_version");
  expect((await withdraw("bot")).status).toBe(403);
  await withdraw("ana");
  await approve(request, "ben");
  expect(await read(request)).toMatchObject({ status: "pending", votes: [{ by: "ben" }] });
  await approve(request, "ana");
  await until(request, { outcome: "succeeded" });
  expect((await withdraw("ana")).body.code).toBe("already_decided");
});

test("the inbox loads in parallel with the session, and requests then update over one stream, without polling", async () => {
  const request = await proposePayment("live");
  const page = await open("ana", "/overview");
  const paths = [];
  page.on("request", (sent) => paths.push(new URL(sent.url()).pathname.split("/v1/")[1]));
  const countRequests = (path: string) => paths.filter((other) => other === path).length;
  const { promise: released, resolve: release } = Promise.withResolvers();
  await page.route("**/v1/me", (route) => released.then(() => route.continue()));
  await page.clock.install();
  await page.goto(new URL(".", page.url()).href);
  await expect.poll(() => countRequests("inbox")).toBe(2);
  paths.length = 0;
  release();
  await page.getByRole("heading", { name: "Inbox" }).waitFor();
  await page.evaluate((id) => history.pushState(null, "", `requests/${id}`), request.id);
  await getButton(page, /^Approve/).waitFor();
  await editRequest(request, { cents: 1 });
  await getButton(page, "Continue with version 2").waitFor();
  await flushRequests(page);
  const eventsPath = `requests/${request.id}/events`;
  const initialCount = countRequests(eventsPath);
  for (let index = 0; index < 5; index++) {
    await page.clock.fastForward(1100);
    await flushRequests(page);
  }
  // The stream's message for the edit may still have been on its way.
  expect(countRequests(eventsPath) - initialCount).toBeLessThanOrEqual(2);
  expect(countRequests("changes/stream")).toBe(1);
});
