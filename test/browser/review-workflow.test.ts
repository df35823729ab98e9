import { review, reviewInOrder } from "countersign";
import { expect, test } from "vitest";
import { createRecordingAction } from "../support/service.js";
import { expectAccessible, expectText, getButton, getRegion, startInspector } from "./support.js";

const { open, propose, approve, until } = await startInspector({
  actions: [createRecordingAction()],
  policy: () => reviewInOrder(review({ roles: ["reviewer"] }), review({ roles: ["finance"] })),
});

test("an approver comments and requests changes, and the revision shows the difference and its steps", async () => {
  const first = await propose("refund", { cents: 500 });
  const page = await open("ana", `/requests/${first.id}`);
  await getButton(page, "Add a comment").click();
  await page.getByLabel("Your comment").fill("@fay is <b>500</b> too much?");
  await getButton(page, "Post comment").click();
  await expectText(getRegion(page, "Comments"), "mentions fay @fay is <b>500</b> too much?");
  await getButton(page, "Request changes").click();
  await page.getByLabel("What should change?").fill("Refund half");
  await getButton(page, "Send to the agent").click();
  await until(first, { status: "denied", changesRequested: true, reason: "Refund half" });

  const second = await propose("refund", { cents: 250 });
  const financePage = await open("fay", `/requests/${second.id}`);
  await expectText(getRegion(financePage, "Requested changes"), /ana: Refund half.*cents.*500.*250/i);
  await expectText(
    financePage.getByRole("list", { name: "Groups" }),
    /Step 1: .*reviewer.*Step 2: .*finance.*Waits for an earlier step/,
  );
  expect(await getButton(financePage, /^Approve/).count()).toBe(0);
  await expectAccessible(financePage);
  await approve(second, "ana");
  await getButton(financePage, /^Approve/).click();
  await until(second, { outcome: "succeeded" });
});
