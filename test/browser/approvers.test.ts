import { review, rule, strictest } from "countersign";
import { expect, test } from "vitest";
import { samples } from "./samples.js";
import { expectAccessible, expectText, getButton, getRegion, startInspector } from "./support.js";

const { open, propose, approve, read, people } = await startInspector({
  policy: strictest(
    rule("owner", { action: "charge" }, review({ users: ["ana"] })),
    rule("spending", { action: "charge" }, review({ roles: ["finance"], quorum: 2 })),
    rule("refunds", { action: "refund" }, review({ quorum: 2 })),
  ),
});

test("an admin reassigns one group to a person from the picker, and the other group keeps its vote", async () => {
  const request = await propose("charge", samples.charge);
  await approve(request, "fay");
  const page = await open("admin", `/requests/${request.id}`);
  const groups = page.getByRole("list", { name: "Groups" }).getByRole("listitem");
  await expectText(groups.filter({ hasText: "(owner)" }), "1 vote from ana (owner) 0 of 1");
  await getButton(page, "Reassign").click();
  await page.getByRole("combobox", { name: "Group" }).selectOption({ label: "1 vote from ana (owner)" });
  await page.getByLabel("Users").fill("Ben Okafor");
  await getButton(page, "Reassign").click();
  await expectText(page.getByRole("alert"), "Ben Okafor");

  await page.getByLabel("Users").fill("be");
  await page.getByRole("checkbox", { name: "ben" }).check();
  expect(await page.getByLabel("Users").inputValue()).toBe("ben, ");
  await expectAccessible(page);
  await getButton(page, "Reassign").click();
  await expectText(groups.filter({ hasText: "(owner)" }), "1 vote from ben (owner) 0 of 1");
  await expectText(groups.filter({ hasText: "(spending)" }), "1 of 2 fay");
  await expectText(getRegion(page, "Activity"), "Reassigned by admin to ben");
  expect(await read(request)).toMatchObject({ status: "pending", votes: [{ by: "fay" }] });
});

test("the page names the voter whose vote is void, and does not count it", async () => {
  const request = await propose("refund", samples.refund);
  await approve(request, "rita");
  people.rita.roles = [];
  const page = await open("ana", `/requests/${request.id}`);
  await expectText(page.locator("main"), "The vote of rita is void");
  await expectText(getRegion(page, "Why it stopped"), "Votes 0 of 2 Void rita: The voter");
});

test("a tab does not approve as a user who signed in after it was opened", async () => {
  const request = await propose("refund", samples.refund);
  const page = await open("ana", `/requests/${request.id}`);
  await getButton(page, /^Approve/).waitFor();
  // Polls are blocked, so that the decision is the first request to carry the other user's cookie.
  const decision = page.waitForResponse("**/decision");
  await page.route("**/v1/**", async (route) => {
    if (route.request().method() === "GET") await decision;
    await route.continue();
  });
  await page.context().addCookies([{ name: "user", value: "ben", url: new URL(page.url()).origin }]);
  await getButton(page, /^Approve/).click();
  expect((await decision).status()).toBe(409);
  await expectText(page.getByRole("alert"), "opened as ana, but the browser is signed in as ben");
  await expectAccessible(page);
  expect((await read(request)).votes).toEqual([]);
  await getButton(page, "Continue as ben").click();
  await getButton(page, "Signed in as ben").waitFor();
});

test("time left follows the service's clock, not the browser's", async () => {
  const request = await propose("refund", samples.refund);
  const page = await open("ana", "/overview");
  await page.clock.setSystemTime(Date.parse(request.expiresAt) + 60_000);
  await page.goto(page.url().replace("overview", `requests/${request.id}`));
  await expectText(page.locator(".title"), /\d (d|h) left/);
});

test("the audit log page and the overview warn that the audit log is unkeyed", async () => {
  const request = await propose("refund", samples.refund);
  const page = await open("audit", `/requests/${request.id}/record`);
  await expectText(page.locator("main"), /The audit log is intact.*The audit log is unkeyed/);
  await page.getByRole("link", { name: "Overview" }).click();
  await expectText(page.locator("main"), /^Overview.*The audit log is unkeyed/);
});
