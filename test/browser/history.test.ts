import { readFile } from "node:fs/promises";
import { allow, deny, review } from "countersign";
import { expect, test } from "vitest";
import { samples } from "./samples.js";
import { expectAccessible, expectText, getRegion, startInspector } from "./support.js";

const policy = ({ thread: { subject } }) => {
  if (subject === "allowed") return allow({ rule: "small refunds" });
  if (subject === "blocked") return deny("No.");
  return review({ roles: ["reviewer"], quorum: subject === "Ticket-7" ? 2 : 1, rule: "large refunds" });
};
const { open, propose, approve, service } = await startInspector({ policy });

test("the history searches arguments, keeps its filters in the URL, and exports the result", async () => {
  const page = await open("audit", "/history", { timezoneId: "Pacific/Kiritimati" });
  await expectText(page.locator("main"), /first 2 kB of each argument value.*No requests yet/);
  const request = await propose("refund", { ...samples.refund, orderId: "A-77120" }, { subject: "Ticket-7" });
  await propose("refund", samples.refund);
  for (const as of ["ana", "ben"]) await approve(request, as);

  const rows = page.locator("a.row");
  const localDate = Temporal.Instant.from(request.createdAt).toZonedDateTimeISO("Pacific/Kiritimati").toPlainDate();
  const filters = { Search: "a-77120", Subject: "ticket-7", Voter: "ana", From: `${localDate}`, To: `${localDate}` };
  for (const [label, value] of Object.entries(filters)) await page.getByLabel(label, { exact: true }).fill(value);
  await page.reload();
  await expectText(rows, "approved by ana and ben");
  expect(await rows.count()).toBe(1);
  expect(Object.fromEntries(new URL(page.url()).searchParams)).toMatchObject({ q: "a-77120", decidedBy: "ana" });

  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "Export CSV" }).click();
  const lines = (await readFile(await (await download).path(), "utf8")).trim().split("\r\n");
  expect(lines.slice(1)).toEqual([expect.stringContaining('"ana, ben"')]);
  await expectAccessible(page);

  await page.getByLabel("Voter").fill("fay");
  await expectText(page.locator("main"), "No request matches");
});

test("the overview shows policy decisions and rules, for any period", async () => {
  for (const subject of ["allowed", "blocked"]) await propose("refund", samples.refund, { subject });
  await approve(await propose("refund", samples.refund));
  const page = await open("audit", "/overview?days=14");
  await expectText(getRegion(page, "Decided by policy"), /refund 1 allowed · 1 denied/);
  await expectText(getRegion(page, "Reviews by rule"), /large refunds 100% approved unchanged/);
  expect(await page.getByLabel("Period").locator(":checked").textContent()).toBe("Last 14 days");
  await expectAccessible(page);
});

test("auditors see the changes to accounts and keys", async () => {
  await service.users.create({ email: "dee@example.com", roles: ["reviewer"], password: "correct horse battery" });
  await service.keys.revoke((await service.keys.create({ name: "billing", roles: ["agent"] })).id);
  const page = await open("audit", "/history");
  await page.getByRole("link", { name: "Accounts and keys" }).click();
  await expectText(page.locator(".row"), /Key revoked billing.*Key created billing.*Account created dee@example.com/);
  await expectAccessible(page);
  await page.getByRole("link", { name: "dee@example.com" }).click();
  await page.reload();
  await expectText(page.locator(".row"), /^Account created dee@example.com By an operator.*roles: reviewer/);

  await page.context().addCookies([{ name: "user", value: "ana", url: new URL(page.url()).origin }]);
  await page.reload();
  await expectText(page.getByRole("alert"), "needs the role auditor or admin");
});
