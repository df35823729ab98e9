import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withExistingDatabase, withMigratedDatabase } from "../../../../server/cli/config.js";
import { checkMailServers } from "../../../../server/cli/doctor.js";
import { markMoved } from "../../../../server/store/origin.js";
import { createProject, runCli, startCli } from "../../../support/cli.js";
import { createTestDatabase, root } from "../../../support/database.js";
import { startInbox } from "../../../support/smtp.js";
import { auditKey, startDesk } from "../audit/support.js";

const LONG = { timeout: 240_000 };

/** A project directory whose configuration has this database, and no graph. */
function operator(stored, more = "") {
  const config = `
    import { existsSync, writeFileSync } from "node:fs";
    import { setTimeout } from "node:timers/promises";
    import { defineAction } from "countersign";
    import { z } from "zod";
    import { createUserDirectory } from ${JSON.stringify(join(root, "test/support/people.js"))};
    export default { ...${JSON.stringify(stored)}, identity: createUserDirectory().identity, ${more} };`;
  const cwd = createProject({ "countersign.config.ts": config });
  const run = (line, key = auditKey) => runCli(line.split(" "), { cwd, env: { COUNTERSIGN_AUDIT_KEY: key } });
  return { cwd, run };
}

test("an operator examines, erases, verifies and feeds", LONG, async () => {
  const { cycle, run: start, service, stored } = await startDesk();
  await cycle({}, { subject: "zelda" });
  const paused = await start("desk", { args: { cents: 1 } }, { subject: "zelda" });
  await service.close();
  const { cwd, run } = operator(stored);

  const doctor = await run("doctor");
  expect(doctor.code).toBe(1);
  expect(doctor.stdout).toMatch(/^ok +database +Postgres \d+.*\nok +migrations/);
  expect(doctor.stdout).toMatch(new RegExp(`fail +threads +Stranded: 1, such as ${paused.id}, need the graph desk`));

  expect(await run("erase zelda --yes")).toMatchObject({
    code: 1,
    stdout: `Threads erased: 1. Requests erased: 1.\nStill open: ${paused.id}\n`,
  });
  expect(await run("audit verify")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /Requests: 2 \(1 erased\). Events: 7.*anchor.* \d+:[\da-f]{64}\nThe audit log is intact/s,
    ),
  });
  expect(await run("audit verify", `not ${auditKey}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("audit adopt"),
  });

  const fed = await run("audit feed --cursor-file place");
  expect(
    fed.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).seq)
      .sort(),
  ).toEqual([1, 1, 2, 3, 4]);
  expect(readFileSync(join(cwd, "place"), "utf8")).toMatch(/^\d+_/);
  expect((await run("audit export --format csv --since 2020-01-01")).stdout.trim().split("\r\n")).toHaveLength(8);
  expect(await run("audit export --since 2030-02-30")).toMatchObject({ code: 2, stdout: "" });
});

test("the doctor reports a database that was never migrated, and leaves it so", LONG, async () => {
  const { checks } = JSON.parse((await operator(createTestDatabase()).run("doctor --json")).stdout);
  expect(checks).toMatchObject([{ level: "ok" }, { name: "migrations", level: "fail" }, { name: "mail" }]);
});

test("no command works on a database that no service has used, or on one that was moved", LONG, async () => {
  const stored = createTestDatabase();
  expect(await operator(stored).run("restore declare")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("No service has used"),
  });
  const flags = { config: join(createProject({ "c.mjs": `export default ${JSON.stringify(stored)}` }), "c.mjs") };
  await withMigratedDatabase(flags, markMoved);
  for (const open of [withExistingDatabase, withMigratedDatabase]) {
    await expect(open(flags, async () => {})).rejects.toMatchObject({ code: "database_moved" });
  }
});

test("the doctor logs in to the mail server, and sends nothing", async () => {
  const inbox = await startInbox({ auth: { user: "gate", pass: "right" } });
  onTestFinished(() => inbox.close());
  const check = (smtp) => checkMailServers({ email: { smtp, from: "gate@example.com" } });
  expect(await check(inbox.url)).toMatchObject([{ level: "ok" }]);
  expect(await check(inbox.url.replace("right", "wrong"))).toMatchObject([{ level: "fail" }]);
  expect(inbox.messages).toEqual([]);
});

test("SIGTERM lets a call in progress finish and be recorded, and its thread too", LONG, async () => {
  const stored = createTestDatabase();
  const execute = `async () => {
    writeFileSync("began", "");
    while (!existsSync("finish")) await setTimeout(20);
    return { id: "sent" };
  }`;
  const slow = `defineAction({ name: "slow", tier: "send", timeout: "2m", schema: z.object({}), execute: ${execute} })`;
  const { cwd } = operator(stored, `actions: [${slow}], policy: () => ({ kind: "allow" })`);
  const server = startCli(["serve", "--port", "0"], { cwd });
  await expect.poll(() => server.output.stdout, { timeout: 120_000 }).toMatch(/Listening on \S+\n/);
  const url = /Listening on (\S+)/.exec(server.output.stdout)![1];
  const body = JSON.stringify({ action: "slow", args: {} });
  const request = await (
    await fetch(`${url}/v1/requests`, { method: "POST", headers: { authorization: "Bearer bot" }, body })
  ).json();
  await expect.poll(() => existsSync(join(cwd, "began"))).toBe(true);

  server.child.kill("SIGTERM");
  await expect
    .poll(() =>
      fetch(`${url}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      ),
    )
    .toBe(false);
  writeFileSync(join(cwd, "finish"), "");
  expect((await server.ended).code).toBe(0);

  const { read, get } = await startDesk({ stored });
  expect(await read(request)).toMatchObject({ outcome: "succeeded", providerId: "sent" });
  expect((await get("bot", `/v1/threads/${request.threadId}`)).body.status).toBe("done");
});
