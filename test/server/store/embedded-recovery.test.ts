import fs from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { createEmbeddedDatabase } from "../../support/database.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

/** Makes every write to a file fail as on a full disk, until the returned function is called. */
function fillDisk() {
  const spies = ["writeSync", "writeFileSync"].map((name) =>
    vi.spyOn(fs, name).mockImplementation(() => {
      throw Object.assign(new Error("ENOSPC"), { code: "ENOSPC" });
    }),
  );
  const freeDisk = () => {
    for (const spy of spies) spy.mockRestore();
  };
  onTestFinished(freeDisk);
  return freeDisk;
}

test("on a full disk /healthz fails, and afterwards the database reopens and stores the held result", async () => {
  const result = Promise.withResolvers();
  const action = createRecordingAction({ execute: () => result.promise });
  const desk = await startService({
    stored: createEmbeddedDatabase(),
    graphs: { desk: createSingleCallGraph(action) },
  });
  const getStatus = async (path) => (await desk.get(undefined, path)).status;
  const { request } = await desk.run("desk", { args: { cents: 5 } });
  await desk.approve(request);
  await expect.poll(() => action.effects).toHaveLength(1);

  const freeDisk = fillDisk();
  result.resolve({ id: "refund-1" });
  await expect.poll(() => getStatus("/healthz")).toBe(503);
  expect(await getStatus("/readyz")).toBe(503);
  freeDisk();

  await desk.until(request, { outcome: "succeeded", result: { id: "refund-1" } });
  expect([await getStatus("/healthz"), await getStatus("/readyz")]).toEqual([200, 200]);
  expect((await desk.service.wait(request.threadId)).status).toBe("done");
  expect(action.effects).toHaveLength(1);
});
