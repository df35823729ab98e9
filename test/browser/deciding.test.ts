import { review, rule, strictest } from "countersign";
import { expect, test } from "vitest";
import { samples } from "./samples.js";
import {
  expectAccessible,
  expectText,
  flushRequests,
  getButton,
  getRegion,
  PREFIX,
  startInspector,
} from "./support.js";

const RULINGS = {
  two: review({ quorum: 2, reason: "Large refunds need two people." }),
  brief: review({ expiresIn: "3s" }),
};
const { open, propose, effects, post, read, until, events, approve, deny, people } = await startInspector({
  policy: strictest(
    ({ args }) => RULINGS[args.orderId],
    rule("spending", { action: "charge" }, review({ roles: ["finance"], quorum: 2 })),
    rule("cards", { action: "charge" }, review({ roles: ["reviewer"] })),
  ),
});

const proposeRefund = (orderId: string, extra = {}) => propose("refund", { ...samples.refund, orderId }, extra);
const listEffects = (orderId: string) => effects.filter((args) => args.orderId === orderId);
const openRequestPage = (as, request, suffix = "") => open(as, `/requests/${request.id}${suffix}`);
const editRequest = (request, changes) =>
  post("ben", `/v1/requests/${request.id}/versions`, {
    version: request.version,
    args: { ...request.args, ...changes },
  });

/** Blocks a page's updates until it next sends a decision. */
async function blockUpdates(page) {
  const decided = page.waitForRequest("**/decision");
  await page.route("**/events", (route) => decided.then(() => route.continue()));
  await flushRequests(page);
}

test("a request reaches an open inbox, one press approves it, and the audit log shows matching digests", async () => {
  const page = await open("ana", "/?subject=first");
  await expectText(page.locator("main"), "No request matches");
  const context = { request: "My lamp is cracked.", records: [{ title: "Order 1", value: { paid: "48.00" } }] };
  const request = await proposeRefund("first", { subject: "first", context });
  const row = page.getByRole("link", { name: /Refund orderId: first · cents: 2500.*purchase.*left/i });
  expect(await row.getAttribute("href")).toBe(`${PREFIX}/requests/${request.id}`);
  await row.click();
  await expectText(getRegion(page, "Exact arguments"), "orderId first cents In cents 2500 reason damaged notify true");
  await expectText(page.locator("main"), /My lamp is cracked.*paid 48.00/);

  await getButton(page, "Approve refund").dblclick();
  await expectText(getRegion(page, "Approval"), "Approved by ana");
  await expectText(getRegion(page, "Outcome"), /Succeeded.*prov_\d/);
  expect(listEffects("first")).toEqual([request.args]);

  await page.getByRole("link", { name: "Open the audit log" }).click();
  await expectText(page.locator("main"), "The audit log is intact");
  for (const stage of ["Shown", "Approved", "Executed"]) await expectText(getRegion(page, stage), request.digest);
  await expectAccessible(page);
});

test("the keyboard alone denies with a reason and a note, moves on, and approves", async () => {
  const [first, second] = [
    await proposeRefund("keys-1", { subject: "keys" }),
    await proposeRefund("keys-2", { subject: "keys" }),
  ];
  const page = await open("ana", "/?subject=keys");
  await expectText(page.locator("main"), "2 for you to decide");
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "Next request" }).waitFor();
  await page.keyboard.press("d");
  await page.keyboard.type("Ask jan");
  await page.keyboard.press("Tab");
  await page.keyboard.type("A repeat");
  await page.keyboard.press("Control+Enter");
  await expectText(page.getByRole("status"), "You denied: Refund · keys.");
  expect((await events(first)).at(-1).content).toEqual({ reason: "Ask jan", note: "A repeat" });

  await expectText(getRegion(page, "Exact arguments"), "keys-2");
  // A French keyboard has Q where an English one has A.
  const press = (key, code) => page.dispatchEvent("body", "keydown", { key, code, ctrlKey: true, shiftKey: true });
  const decisions = [];
  page.on("request", (sent) => sent.method() === "POST" && decisions.push(sent));
  await getButton(page, /^Approve/).click({ trial: true });
  await press("Q", "KeyA");
  await flushRequests(page);
  expect(decisions).toEqual([]);
  await press("A", "KeyQ");
  await until(second, { outcome: "succeeded" });
  expect(listEffects("keys-1")).toEqual([]);
});

test("an edit shows its diff and its new preview before it can be approved", async () => {
  const page = await openRequestPage("ana", await propose("send_email", samples.send_email));
  await getButton(page, "Edit").click();
  await page.getByLabel("to", { exact: true }).fill(" ben@example.com \n\ncy@example.com");
  await expectText(getRegion(page, "Your changes"), "maria.keller@example.com ben@example.com cy@example.com");
  expect(await page.getByLabel("from", { exact: true }).count()).toBe(0);
  expect(await getButton(page, /^Approve/).count()).toBe(0);
  await expectAccessible(page);
  await getButton(page, "Save and preview").click();
  await expectText(getRegion(page, "Changes from version 1 to 2"), "ana edited it");
  await expectText(getRegion(page, "Message"), "To ben@example.com cy@example.com Subject");
  await getButton(page, "Approve and send").click();
  await expectText(getRegion(page, "Outcome"), "Succeeded");
  expect(effects.at(-1)).toEqual({ ...samples.send_email, to: ["ben@example.com", "cy@example.com"] });
});

test("an edit that the schema rejects shows the error, and keeps the input", async () => {
  const request = await proposeRefund("refused");
  const page = await openRequestPage("ana", request);
  await getButton(page, "Edit").click();
  await page.getByLabel("cents").fill("12,50");
  await expectText(getRegion(page, "Edit"), "Use digits");
  await page.getByLabel("cents").fill("-5");
  await page.getByLabel("reason").selectOption("Not set");
  await getButton(page, "Save and preview").click();
  await expectText(getRegion(page, "Edit"), "cents Enter more than 0.");
  await page.getByLabel("cents").fill("5");
  await getButton(page, "Save and preview").click();
  expect((await until(request, { version: 2 })).args).toEqual({ orderId: "refused", cents: 5, notify: true });
});

test("a page whose request changes shows a warning, and approves nothing until it is acknowledged", async () => {
  const request = await proposeRefund("stale");
  const page = await openRequestPage("ana", request);
  const box = await getButton(page, /^Approve/).boundingBox();
  await editRequest(request, { cents: 9900 });
  await expectText(page.getByRole("alert"), "This request changed while you had it open");
  await expectText(getRegion(page, "Changes from version 1 to 2"), "ben edited it. cents 2500 9900");
  await page.mouse.click(box.x + 20, box.y + 10);
  await page.keyboard.press("Control+Shift+A");
  await expectAccessible(page);
  expect(await read(request)).toMatchObject({ status: "pending", votes: [] });

  await getButton(page, "Continue with version 2").click();
  await getButton(page, /^Approve/).click();
  await expect.poll(() => listEffects("stale")).toMatchObject([{ cents: 9900 }]);
});

test("a click from a stale page approves nothing, and a stale link shows a warning", async () => {
  const request = await proposeRefund("unheard");
  const page = await openRequestPage("ana", request);
  await getButton(page, /^Approve/).waitFor();
  await blockUpdates(page);
  await editRequest(request, { cents: 1 });
  await getButton(page, /^Approve/).click();
  await expectText(page.getByRole("alert"), "it is now at version 2");
  expect(await read(request)).toMatchObject({ status: "pending", votes: [] });
  await page.goto(`${page.url()}?version=1`);
  await expectText(page.locator("main"), /Your link was for version 1; this is version 2.*cents 2500 1/);
});

test("whoever loses a race sees who won", async () => {
  const request = await proposeRefund("race");
  const page = await openRequestPage("ana", request);
  await getButton(page, /^Approve/).waitFor();
  await blockUpdates(page);
  await deny(request, "ben");
  await getButton(page, /^Approve/).click();
  await expectText(page.getByRole("alert"), "already denied by ben");
  await expectText(getRegion(page, "Approval"), "Denied by ben");
  expect(listEffects("race")).toEqual([]);
});

test("two approvers see each other's votes, and nothing runs on the first", async () => {
  const request = await proposeRefund("two");
  const [ana, ben] = [await openRequestPage("ana", request), await openRequestPage("ben", request)];
  await getButton(ana, /^Approve/).click();
  await expectText(getRegion(ana, "Decision"), "Your vote is in");
  await expectText(getRegion(ben, "Why it stopped"), /Large refunds need two people.*1 of 2 ana/);
  expect(listEffects("two")).toEqual([]);
  await getButton(ben, /^Approve/).click();
  await expectText(getRegion(ana, "Approval"), "Approved by ana, ben");
  await expect.poll(() => listEffects("two")).toHaveLength(1);
});

test("where several groups must approve, the page names each with its rule, and no total", async () => {
  await approve(await propose("charge", samples.charge), "fay");
  const page = await open("ana", "/?action=charge");
  await page.getByRole("link", { name: "votes: 1 so far" }).click();
  await expectText(
    getRegion(page, "Why it stopped"),
    "Rule spending; cards Needs 2 votes from the role finance (spending) 1 of 2 fay 1 vote from the role reviewer (cards) 0 of 1 Votes 1 so far fay",
  );
});

test("a request that expires loses its buttons", async () => {
  const page = await openRequestPage("ana", await proposeRefund("brief"));
  await expectText(getRegion(page, "Approval"), "Expired Nobody decided before the deadline");
  expect(await getButton(page, /^(Approve|Deny|Edit)/).count()).toBe(0);
  expect(listEffects("brief")).toEqual([]);
});

test("an unknown outcome needs attention, and is settled manually", async () => {
  const request = await proposeRefund("lost");
  await approve(request);
  const { idempotencyKey } = await until(request, { outcome: "unknown" });
  const page = await open("ben", "/");
  await getRegion(page, "Needs attention").getByRole("link", { name: "orderId: lost" }).click();
  await expectText(getRegion(page, "Outcome"), "Unknown It may or may not have taken effect");
  await expectText(getRegion(page, "Find out what happened"), `${idempotencyKey} Attempt 1`);
  await expectAccessible(page);
  await page.getByRole("combobox", { name: "What happened" }).selectOption("succeeded");
  await page.getByLabel("Provider’s id").fill("re_77");
  await page.getByLabel("Note").fill("It is in the dashboard.");
  await getButton(page, "Record what you found").click();
  await expectText(getRegion(page, "Outcome"), /Succeeded.*re_77/);
  expect(listEffects("lost")).toHaveLength(1);
});

test("a decision made offline fails at once, and is not sent later", async () => {
  const request = await proposeRefund("offline");
  const page = await openRequestPage("ana", request);
  await getButton(page, /^Approve/).waitFor();
  await page.context().setOffline(true);
  await getButton(page, /^Approve/).click();
  await expectText(page.getByRole("alert"), /You are offline[\s\S]*cannot be reached/);
  await page.context().setOffline(false);
  await expect.poll(() => page.getByRole("alert").count()).toBe(0);
  expect(await read(request)).toMatchObject({ status: "pending" });
});

test("an admin reassigns but cannot decide, and a user who loses the permission loses the page", async () => {
  const request = await proposeRefund("moved");
  const [admin, ana] = [await openRequestPage("admin", request), await openRequestPage("ana", request)];
  await expectText(getRegion(admin, "Decision"), "You are not an approver of this request");
  await getButton(ana, /^Approve/).waitFor();
  await getButton(admin, "Reassign").click();
  await admin.getByLabel("Roles").fill(` ${people.fay.roles[0]}, `);
  await admin.keyboard.press("Enter");
  await expectText(getRegion(admin, "Why it stopped"), "the role finance");
  await expectText(ana.locator("main"), /^Not found/);
});
