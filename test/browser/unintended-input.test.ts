import * as fc from "fast-check";
import { expect, test } from "vitest";
import { samples } from "./samples.js";
import { expectText, flushRequests, getButton, getRegion, startInspector } from "./support.js";

const { open, propose, effects, post, read, until, deny } = await startInspector();

const PHONE = { viewport: { width: 375, height: 667 }, hasTouch: true, isMobile: true };
const WORDS = ["Ask", "Kai", "ok", "A", "jake", "And", "Ada", "denied", "edit", "i", "k", "j", "\n", "\n\n"];

const proposeRefund = (orderId: string) => propose("refund", { ...samples.refund, orderId });
const editRequest = ({ id, version, args }) =>
  post("ben", `/v1/requests/${id}/versions`, { version, args: { ...args, cents: args.cents + 1 } });
const waitUntilEnabled = (locator) => locator.click({ trial: true });

const generateProse = async (seed: number) =>
  `${(await fc.sample(fc.constantFrom(...WORDS), { seed, numRuns: 12 })).join(" ")} `;

/** `keyboard.type` sends capitals without the Shift modifier. */
async function typeWithShift(page, text: string) {
  for (const character of text) {
    await page.keyboard.press(/[A-Z]/.test(character) ? `Shift+Key${character}` : character);
  }
}

async function openRequest(request, settings = {}, userId = "ana") {
  const page = await open(userId, `/requests/${request.id}`, settings);
  const posts = [];
  page.on("request", (sent) => sent.method() === "POST" && posts.push(sent.postDataJSON()));
  return { page, posts };
}

async function getCenter(locator): Promise<[number, number]> {
  const { x, y, width, height } = await locator.boundingBox();
  return [x + width / 2, y + height / 2];
}

test.for([1, 2])("a form that a colleague's decision closes discards further typing: seed %i", async (seed) => {
  await proposeRefund(`other-${seed}`);
  const request = await proposeRefund(`typing-${seed}`);
  const { page, posts } = await openRequest(request);
  await getButton(page, seed === 1 ? "Deny" : "Edit").click();
  if (seed === 1) await typeWithShift(page, await generateProse(seed));
  await editRequest(request);
  await deny(await read(request), "ben");
  await expectText(getRegion(page, "Approval"), "Denied by ben");
  await typeWithShift(page, `k${await generateProse(seed + 10)}`);
  for (const key of ["Tab", "Enter", "Control+Enter", "Control+Shift+KeyA"]) await page.keyboard.press(key);
  expect(page.url()).toContain(request.id);
  expect(posts).toEqual([]);

  await expectText(page.getByRole("status"), "Press Esc");
  await page.keyboard.press("Escape");
  await page.keyboard.press("j");
  await expect.poll(() => page.url()).not.toContain(request.id);
});

test.for([
  [3, "A"],
  [4, "D"],
  [5, "j"],
])("prose approves nothing while a colleague edits: seed %i, first key %s", async ([seed, firstKey]) => {
  const request = await proposeRefund(`prose-${seed}`);
  const { page, posts } = await openRequest(request);
  await waitUntilEnabled(getButton(page, /^Approve/));
  await Promise.all([typeWithShift(page, firstKey + (await generateProse(seed))), editRequest(request)]);
  await typeWithShift(page, await generateProse(seed + 10));
  expect(posts.filter(({ decision }) => decision)).toEqual([]);
  expect(effects).toEqual([]);
});

test("prose that starts before the page has loaded triggers no shortcut", async () => {
  const request = await proposeRefund("loading");
  const { page, posts } = await openRequest(request);
  const { promise: released, resolve: release } = Promise.withResolvers();
  await page.route("**/events", (route) => released.then(() => route.continue()));
  await page.reload();
  await page.getByRole("navigation", { name: "Main" }).waitFor();
  await typeWithShift(page, "dAsk");
  release();
  while (!(await getButton(page, /^Approve/).count())) await typeWithShift(page, "so ");
  await typeWithShift(page, `A ek\n${await generateProse(6)}`);
  expect(posts).toEqual([]);
  expect(page.url()).toContain(request.id);
});

test("a focused Approve button accepts Enter only directly after Tab", async () => {
  const request = await proposeRefund("focus");
  const { page, posts } = await openRequest(request);
  const approve = getButton(page, /^Approve/);
  await waitUntilEnabled(approve);
  await page.mouse.down();
  await page.mouse.move(0, 0);
  await page.mouse.up();
  await typeWithShift(page, "\n");
  await approve.focus();
  await typeWithShift(page, "no \n");
  expect(posts).toEqual([]);

  await getRegion(page, "Decision").focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await until(request, { outcome: "succeeded" });
});

test("the approve shortcut ignores an undisplayed request and key repeat, and works on a Cyrillic layout", async () => {
  const request = await proposeRefund("shortcut");
  const { page, posts } = await openRequest(request);
  const chord = { key: "Ф", code: "KeyA", metaKey: true, shiftKey: true, bubbles: true };
  await page.addInitScript((chord) => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector(".approve")) return;
      observer.disconnect();
      setTimeout(() => document.body.dispatchEvent(new KeyboardEvent("keydown", chord)));
    });
    observer.observe(document, { childList: true, subtree: true });
  }, chord);
  await page.reload();
  await waitUntilEnabled(getButton(page, /^Approve/));
  await page.dispatchEvent("body", "keydown", { ...chord, repeat: true });
  await page.keyboard.press("Control+KeyA");
  await page.dispatchEvent("body", "keydown", { key: "в", code: "KeyD" });
  await page.getByLabel("Reason").waitFor();
  await page.keyboard.press("Escape");
  await waitUntilEnabled(getButton(page, /^Approve/));
  expect(posts).toEqual([]);
  await page.dispatchEvent("body", "keydown", chord);
  await until(request, { outcome: "succeeded" });
});

/** Records whether each button was disabled when it was inserted. */
const recordInsertedButtons = (page) =>
  page.evaluate(() => {
    window.disabledOnInsert = {};
    new MutationObserver(() => {
      // biome-ignore lint/performance/useDomNodeTextContent: the key is the rendered label
      for (const { innerText, disabled } of document.querySelectorAll(".bar button")) {
        window.disabledOnInsert[innerText.trim()] ??= disabled;
      }
    }).observe(document.body, { childList: true, subtree: true });
  });

test("a double tap does not reach the control that replaces its target", async () => {
  const { page, posts } = await openRequest(await proposeRefund("tap"), PHONE);
  const doubleTap = async (locator) => {
    await waitUntilEnabled(locator);
    const [x, y] = await getCenter(locator);
    await page.touchscreen.tap(x - 20, y);
    await page.touchscreen.tap(x - 20, y);
  };
  await waitUntilEnabled(getButton(page, "Deny"));
  await recordInsertedButtons(page);
  await doubleTap(getButton(page, "Deny"));
  expect(await page.evaluate("disabledOnInsert")).toMatchObject({ "Deny request": true, Back: true });
  await doubleTap(getButton(page, "Back"));
  await waitUntilEnabled(getButton(page, /^Approve/));
  expect(posts).toEqual([]);
});

test("a press that began before a layout shift does nothing, and the button is disabled meanwhile", async () => {
  const { page, posts } = await openRequest(await proposeRefund("shift"));
  const approve = getButton(page, /^Approve/);
  await approve.hover();
  await waitUntilEnabled(approve);
  await page.mouse.down();
  await approve.evaluate(async (element) => {
    element.style.marginLeft = "30px";
    while (!element.disabled) await new Promise(requestAnimationFrame);
  });
  await expect.poll(() => approve.isEnabled()).toBe(true);
  await page.mouse.up();
  await flushRequests(page);
  expect(posts).toEqual([]);
});

test("two clicks in one task submit a form once", async () => {
  const { page, posts } = await openRequest(await proposeRefund("twice"));
  await getButton(page, "Edit").click();
  await page.getByLabel("cents").fill("5");
  const save = getButton(page, "Save and preview");
  await waitUntilEnabled(save);
  await save.evaluate((element) => [element.click(), element.click()]);
  await expectText(getRegion(page, "Changes from version 1 to 2"), "ana edited it");
  expect(posts).toHaveLength(1);
});

test("a second Enter does not submit the form that the first one opened", async () => {
  const request = await proposeRefund("double-enter");
  const { page, posts } = await openRequest(request, {}, "admin");
  await waitUntilEnabled(getButton(page, "Cancel request"));
  await getButton(page, "Cancel request").focus();
  await typeWithShift(page, "\n\n");
  await page.getByLabel("Reason", { exact: true }).waitFor();
  await flushRequests(page);
  expect(posts).toEqual([]);
  await waitUntilEnabled(getButton(page, "Cancel request"));
  await page.keyboard.press("Enter");
  await until(request, { status: "cancelled" });
});
