import { expect, test } from "vitest";
import { createProject, runCli, startCli } from "../../support/cli.js";
import { createTestDatabase } from "../../support/database.js";
import { createHttpClient, PASSWORD, startWithAccounts } from "./support.js";

test("the first admin comes from the command line", { timeout: 240_000 }, async () => {
  const stored = createTestDatabase();
  const cwd = createProject({ "countersign.config.js": `export default ${JSON.stringify(stored)}` });
  const users = (...args) => runCli(["users", ...args], { cwd });

  const password = (await users("create", "Ada@example.com", "--role", "admin")).stdout.trim();
  await users("create", "ben@example.com", "--role", "admin", "--no-password", "--tenant", "acme");
  const piped = startCli(["users", "update", "BEN@example.com", "--role", "reviewer", "--password-stdin"], { cwd });
  piped.child.stdin.end(`${PASSWORD}\r\n`);
  expect((await piped.ended).stdout).toBe("ben@example.com holds reviewer.\n");
  expect((await users("list")).stdout).toMatch(/ben@example\.com +reviewer +acme +active/);
  expect(await users("update", "ben@example.com")).toMatchObject({ code: 2 });
  await users("create", "cy@example.com", "--role", "admin", "--no-password", "--tenant", "acme");
  const movedPassword = (await users("move", "cy@example.com", "--role", "auditor", "--tenant", "beta")).stdout.trim();
  await users("create", "di@example.com", "--role", "admin", "--no-password");
  expect((await users("release", "di@example.com")).stdout).toBe("Released di@example.com.\n");

  const { service } = await startWithAccounts({ stored });
  expect((await createHttpClient(service.app.request).signIn("ada@example.com", password)).body.roles).toEqual([
    "admin",
  ]);
  expect((await createHttpClient(service.app.request).signIn("ben@example.com")).body.tenant).toBe("acme");
  expect((await createHttpClient(service.app.request).signIn("cy@example.com", movedPassword)).body.tenant).toBe(
    "beta",
  );
});
