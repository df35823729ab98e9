import { defineAction, review } from "countersign";
import { createService } from "countersign/server";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { runCli, startCli } from "../../support/cli.js";
import { findFreePort } from "../../support/cluster.js";
import { createTestDatabase } from "../../support/database.js";

const users = [
  { id: "bot", roles: ["agent"] },
  { id: "ada", roles: ["reviewer"] },
  { id: "fay", roles: ["finance"] },
  { id: "admin", roles: ["admin"] },
];
const find = (id?: string) => users.find((user) => user.id === id);

const posted: string[] = [];
const post = defineAction({
  name: "post",
  description: "Post a message",
  tier: "send",
  schema: z.object({ text: z.string() }),
  display: ({ text }) => ({ title: text }),
  execute: ({ text }) => void posted.push(text),
});

let service;
let url;
let env;
beforeAll(async () => {
  service = await createService({
    ...createTestDatabase(),
    graphs: {},
    actions: [post],
    policy: ({ args }) => review({ roles: ["reviewer"], quorum: args.text === "by two" ? 2 : 1 }),
    identity: { find, authenticate: (request) => find(request.headers.get("authorization")?.slice("Bearer ".length)) },
  });
  ({ url } = await service.listen({ port: 0 }));
  env = { COUNTERSIGN_URL: `${url}/`, COUNTERSIGN_API_KEY: "ada\n" };
});
afterAll(() => service.close());

async function api(as: string, path: string, body?: object) {
  const headers = { authorization: `Bearer ${as}`, "content-type": "application/json" };
  const response = await fetch(`${url}/v1/requests${path}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
  });
  expect(response.ok).toBe(true);
  return response.json();
}
const propose = (text: string) => api("bot", "", { action: "post", args: { text } });
const edit = (id: string, text: string) => api("ada", `/${id}/versions`, { version: 1, args: { text } });
const statusOf = async (id: string) => (await api("ada", `/${id}`)).status;
const requests = (...args: string[]) => runCli(["requests", ...args], { env });

/** Runs a command as if at a terminal, up to its question. */
async function asked(...args: string[]) {
  const NODE_OPTIONS = "--import=data:text/javascript,process.stdin.isTTY=process.stderr.isTTY=true";
  const { child, output, ended } = startCli(["requests", ...args], { env: { ...env, NODE_OPTIONS } });
  await expect.poll(() => output.stderr).toContain("[y/N]");
  const answer = (text: string) => {
    child.stdin.end(text);
    return ended;
  };
  return { shown: output.stderr, answer };
}

test("shows the exact call before it asks, and a yes runs it", async () => {
  const { id, digest } = await propose("hello");
  const { shown, answer } = await asked("approve", ` ${id.toUpperCase()}`);
  expect(shown).toMatch(new RegExp(`${digest}.*Arguments:.*"text": "hello".*Approve version 1 of post\\?`, "s"));
  expect(await answer(" Y\n")).toMatchObject({ code: 0, stdout: expect.stringContaining("is approved") });
  await expect.poll(() => posted).toContain("hello");
});

test("reassigns a group, or names the user that it refuses", async () => {
  const { id } = await propose("reassigned");
  const reassign = (user) =>
    runCli(["requests", "reassign", id, "--group", "0", "--user", user], {
      env: { ...env, COUNTERSIGN_API_KEY: "admin" },
    });
  expect(await reassign("Fay Field")).toMatchObject({ code: 1, stderr: expect.stringContaining('"Fay Field"') });
  expect(await reassign("FAY")).toMatchObject({ code: 0, stdout: expect.stringContaining("needs 1 of fay.") });
});

test.for(["\n", "yes and no\n", ""])("the answer %j decides nothing", async (text) => {
  const { id } = await propose("unsure");
  expect((await (await asked("approve", id)).answer(text)).code).toBe(1);
  expect(await statusOf(id)).toBe("pending");
});

test("a yes to a call that changed while it was read is refused", async () => {
  const { id } = await propose("as read");
  const { answer } = await asked("approve", id);
  await edit(id, "swapped");
  expect(await answer("y\n")).toMatchObject({ code: 1, stderr: expect.stringMatching(/countersign: .*version/) });
  expect(await statusOf(id)).toBe("pending");
});

test("with no terminal, a piped yes is not consent", async () => {
  const { id } = await propose("piped");
  const { child, ended } = startCli(["requests", "approve", id], { env });
  child.stdin.end("y\n");
  expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining("--yes") });
  expect(await statusOf(id)).toBe("pending");
});

test("--yes approves a changed call only with its digest", async () => {
  const first = await propose("first");
  const { id, digest } = await edit(first.id, "second");
  expect((await requests("approve", id, "--yes")).code).toBe(1);
  expect((await requests("approve", id, "--yes", "--digest", first.digest)).code).toBe(1);
  expect(await statusOf(id)).toBe("pending");
  const { stdout, stderr } = await requests("approve", id, "--yes", "--digest", digest, "--json");
  expect([JSON.parse(stdout).status, stderr]).toEqual(["approved", ""]);
  await expect.poll(() => posted).toContain("second");
});

test("a denial carries its reason, and a vote short of the quorum says so", async () => {
  const denied = await propose("rude");
  expect((await requests("deny", denied.id, "-y", "--reason", "Be kind")).stdout).toContain("is denied");
  expect(await api("bot", `/${denied.id}`)).toMatchObject({ status: "denied", reason: "Be kind" });
  expect((await requests("approve", (await propose("by two")).id, "-y")).stdout).toMatch(/is pending.*needs more/);
});

test("an agent's text cannot drive the terminal, and --json gives it back exactly", async () => {
  const text = "\x1b]0;x\x07\x9b2J\r\nStatus  approved\u202e\u200b\u{e0041}";
  const { id, threadId } = await propose(text);
  const outputs = await Promise.all([
    requests("show", id, "--json"),
    requests("show", id),
    requests("list", "--status", "Pending", "--thread", threadId),
  ]);
  for (const { stdout } of outputs) {
    expect(stdout).toContain("\\u202e\\u200b");
    expect(stdout).toMatch(/^[ -~\n]+$/);
    expect(stdout).not.toMatch(/^Status +approved/m);
  }
  expect(JSON.parse(outputs[0].stdout).args).toEqual({ text });
});

test("lists a page at a time", async () => {
  await Promise.all([propose("a"), propose("b")]);
  const first = JSON.parse((await requests("list", "--limit", "1", "--json")).stdout);
  const { stdout } = await requests("list", "--limit", "1", "--cursor", first.cursor);
  expect(stdout).toMatch(/^ID +ACTION.*\n[\da-f-]{36} +post /);
  expect(stdout).not.toContain(`\n${first.items[0].id}`);
});

test("says in one line what is wrong, and never repeats the key", async () => {
  const cases = [
    [["list", "--key", "cs_wrong"], /key|sign|identi/i],
    [["list", "--key", "cs_wrong\nx"], /COUNTERSIGN_API_KEY/],
    [["list", "--url", "cs_wrong"], /COUNTERSIGN_URL/],
    [["list", "--url", `http://127.0.0.1:${await findFreePort()}`], /did not respond.*ECONNREFUSED/],
    [["list", "--status", "open"], /status/],
    [["show", crypto.randomUUID()], /no such request/],
    [["show", "../threads"], /not a request's id/],
  ] as const;
  for (const [args, message] of cases) {
    const ended = await requests(...args);
    expect(ended).toEqual({
      code: expect.toBeOneOf([1, 2]),
      stdout: "",
      stderr: expect.stringMatching(/^countersign: .+\n$/),
    });
    expect(ended.stderr).toMatch(message);
    expect(ended.stderr).not.toContain("cs_wrong");
  }
});
