import { cpSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readOrigin } from "../../../../server/store/origin.js";
import { createEmbeddedDatabase, createTempDirectory } from "../../../support/database.js";
import { startDesk } from "../audit/support.js";
import { advancePastAttemptTimeout, createMockProvider, listEventTypes } from "./support.js";

/** Skips unchanged files, as rsync does. */
function copyOver(backup, folder) {
  const names = (root) => readdirSync(root, { recursive: true }) as string[];
  for (const name of names(folder)) {
    const [from, to] = [join(backup, name), join(folder, name)];
    if (!existsSync(from)) rmSync(to, { recursive: true, force: true });
    else if (statSync(to).isFile() && !readFileSync(from).equals(readFileSync(to))) rmSync(to);
  }
  cpSync(backup, folder, { recursive: true, preserveTimestamps: true, force: false });
}

test("the embedded database distinguishes a copy of its directory from the original", async () => {
  const { keys, action } = createMockProvider();
  const { database, schema } = createEmbeddedDatabase();
  const open = (embedded) => startDesk({ stored: { database: { embedded }, schema }, action, auditKey: undefined });
  const [backup, renamed] = [join(createTempDirectory(), "backup"), join(createTempDirectory(), "renamed")];
  const first = await open(database.embedded);
  const ran = (await first.run("desk", { args: { cents: 1 } })).request;
  const untouched = (await first.run("desk", { args: { cents: 2 } })).request;
  await first.service.close();
  cpSync(database.embedded, backup, { recursive: true, preserveTimestamps: true });

  renameSync(database.embedded, renamed);
  const second = await open(renamed);
  await second.approve(ran);
  await second.service.wait(ran.threadId);
  expect(await listEventTypes(second, ran)).toEqual(["proposed", "approved", "claimed", "finished"]);
  await second.service.close();

  copyOver(backup, renamed);
  const third = await open(renamed);
  await advancePastAttemptTimeout(third);
  for (const request of [ran, untouched]) {
    await third.approve(request);
    await third.until(request, { outcome: "succeeded" });
    const record = await third.get("audit", `/v1/requests/${request.id}/record`);
    expect(record.body).toMatchObject({ intact: true, sealed: { keyed: true } });
  }
  expect(keys).toEqual([`${ran.id}-v1`, `${untouched.id}-v1`]);

  const { restoredAt } = await readOrigin(third.db);
  await third.service.close();
  rmSync(backup, { recursive: true });
  cpSync(renamed, backup, { recursive: true, preserveTimestamps: true });
  expect((await readOrigin((await open(backup)).db)).restoredAt).not.toEqual(restoredAt);
});
