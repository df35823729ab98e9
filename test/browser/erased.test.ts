import { test } from "vitest";
import { createRecordingAction, createSingleCallGraph } from "../support/service.js";
import { expectAccessible, expectText, getRegion, startInspector } from "./support.js";

const { open, run, approve, post, service } = await startInspector({
  graphs: { desk: createSingleCallGraph(createRecordingAction({ name: "pay" })) },
});

test("an erased request and its thread still have their pages", async () => {
  const { id, request } = await run("desk", { args: { cents: 5 } }, { subject: "zelda" });
  await post("ana", `/v1/requests/${request.id}/versions`, { version: 1, args: { cents: 4 } }).then(({ body }) =>
    approve(body),
  );
  await service.wait(id);
  await post("admin", "/v1/erasures", { subject: "zelda" });

  const page = await open("audit", `/requests/${request.id}`);
  await expectText(page.locator("main"), /content was erased/i);
  await expectAccessible(page);
  await page.getByRole("link", { name: id }).click();
  await expectText(getRegion(page, "Graph"), "call");
});
