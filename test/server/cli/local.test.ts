import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import manifest from "../../../package.json" with { type: "json" };
import { FORMAT } from "../../../server/store/migrate.js";
import { createProject, runCli, startCli } from "../../support/cli.js";
import { createTestDatabase } from "../../support/database.js";

/** Its action says when it begins, and ends only after the process is told to stop. */
const configured = () =>
  createProject({
    "countersign.config.ts": `
      import { appendFileSync } from "node:fs";
      import { once } from "node:events";
      import { setTimeout } from "node:timers/promises";
      import { defineAction } from "countersign";
      import { z } from "zod";
      setInterval(() => {}, 1000); // As an author's own pool would, this holds the process open.
      const execute = async (): Promise<void> => {
        appendFileSync("effects", "began ");
        await once(process, "SIGTERM");
        await setTimeout(300);
        appendFileSync("effects", "ended");
      };
      const slow = defineAction({ name: "slow", description: "Slow", tier: "send", schema: z.object({}), execute });
      export default { graphs: {}, actions: [slow], ...${JSON.stringify(createTestDatabase())} };`,
  });

test("--help and --version load neither the service nor the configuration", async () => {
  const cwd = createProject({ "countersign.config.ts": "throw new Error('loaded')" });
  const help = await runCli(["--help"], { cwd, env: { NODE_DEBUG: "esm" } });
  expect(help).toMatchObject({ code: 0, stdout: expect.stringMatching(/serve.*migrate.*keys.*requests/s) });
  expect(help.stderr).toContain("node_modules/commander/");
  expect(help.stderr.match(/node_modules\/(@langchain|hono|pg|zod|jiti)\//)?.[0]).toBeUndefined();
  expect(await runCli(["--version"], { cwd })).toEqual({ code: 0, stdout: `${manifest.version}\n`, stderr: "" });
});

describe("a failure is one line", () => {
  const files = {
    "broken.ts": "export default {",
    "empty.ts": "export const graphs = {};",
    "typo.ts": "export default { graphs: {}, databse: 'postgres://db' };",
  };
  test.for([
    [["serv"], 2, /unknown command 'serv'.*serve/],
    [["serve", "--port", "80x"], 2, /whole number from 0 to 65535/],
    [["keys", "create", "ada"], 2, /--role/],
    [["migrate"], 1, /There is no .*countersign\.config\.ts/],
    [["migrate", "-c", "broken.ts"], 1, /broken\.ts cannot be loaded/],
    [["migrate", "-c", "empty.ts"], 1, /empty\.ts exports no options/],
    [["migrate", "-c", "typo.ts"], 1, /databse/],
    [["migrate", "--json"], 1, /^\{"code":"config_not_found","detail":.*"remedy":.*\}$/m],
  ] as const)("for %j", async ([args, code, message]) => {
    const cwd = createProject(files);
    const ended = await runCli([...args], { cwd });
    expect(ended).toEqual({ code, stdout: "", stderr: expect.stringMatching(/^.+\n$/) });
    expect(ended.stderr).toMatch(message);
    expect(existsSync(join(cwd, ".countersign"))).toBe(false);
  });
});

test("migrates, makes keys that work until revoked, serves, and drains on SIGTERM", { timeout: 180_000 }, async () => {
  const cwd = configured();
  const json = async (...args: string[]) => JSON.parse((await runCli([...args, "--json"], { cwd })).stdout);
  expect(await json("migrate")).toEqual({ from: 0, to: FORMAT });

  const bot = (await runCli(["keys", "create", " bot ", "--role", "agent", "--action", "slow"], { cwd })).stdout.trim();
  const ada = await json("keys", "create", "ada", "--role", "reviewer, auditor", "--role", "admin");
  const old = await json("keys", "create", "ada", "--role", "reviewer");
  await json("keys", "revoke", old.id);
  const listed = await json("keys", "list");
  expect(listed.items).toMatchObject([
    { name: "bot", limits: { actions: ["slow"] } },
    { name: "ada", roles: ["reviewer", "auditor", "admin"], revokedAt: null },
    { id: old.id, revokedAt: expect.any(String) },
  ]);
  expect(JSON.stringify(listed)).not.toContain(ada.secret);

  const server = startCli(["serve"], { cwd, env: { PORT: "0" } });
  await expect.poll(() => server.output.stdout, { timeout: 60_000 }).toMatch(/Listening on http:\/\/127\.0\.0\.1:\d+/);
  const url = /Listening on (\S+)/.exec(server.output.stdout)![1]!;
  const post = (key: string, path: string, body: object) =>
    fetch(url + path, {
      method: "POST",
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const { id, version, digest } = await (await post(bot, "/v1/requests", { action: "slow", args: {} })).json();
  const approve = (key: string) => post(key, `/v1/requests/${id}/decision`, { decision: "approve", version, digest });
  expect((await approve(old.secret)).status).toBe(401);
  expect((await approve(ada.secret)).status).toBe(200);

  await expect.poll(() => existsSync(join(cwd, "effects"))).toBe(true);
  server.child.kill("SIGTERM");
  expect((await server.ended).code).toBe(0);
  expect(readFileSync(join(cwd, "effects"), "utf8")).toBe("began ended");
});
