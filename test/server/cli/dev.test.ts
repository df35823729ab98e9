import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createProject, runCli, startCli } from "../../support/cli.js";
import { createEmbeddedDatabase, root } from "../../support/database.js";

const createAgentSource = (searchTier: string) => `
import { appendFileSync } from "node:fs";
import { MemorySaver, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { approvalMiddleware } from "countersign/langchain";
import { createAgent, tool } from "langchain";
import { z } from "zod";
import { createScriptedModel } from ${JSON.stringify(join(root, "test/support/model.ts"))};

const schema = z.object({});
const refund = tool(() => appendFileSync("effects.log", process.env.ACCOUNT), { name: "refund", schema });
const search = tool(() => "found", { name: "search", schema });
export const agent = createAgent({
  model: createScriptedModel([[{ name: "refund", args: {} }]]),
  tools: [refund, search],
  middleware: [approvalMiddleware({ search: "${searchTier}" })],
  checkpointer: new MemorySaver(),
});
export default new StateGraph(MessagesAnnotation).addNode("echo", () => ({})).addEdge("__start__", "echo");
export const createGraph = async () => agent;
`;

const MANIFEST = {
  graphs: { agent: "./agent.ts:agent", echo: { path: "./agent.ts" }, factory: "./agent.ts:createGraph" },
  env: ".env.local",
  auth: { path: "./auth.ts:auth" },
};

test("serves langgraph.json, signs in once, manages keys, and keeps a request through reloads", {
  timeout: 180_000,
}, async () => {
  const cwd = createProject({
    "agent.ts": createAgentSource("read"),
    "langgraph.json": JSON.stringify(MANIFEST),
    ".env.local": '\ufeffACCOUNT="main"\r\n',
  });
  cpSync(createEmbeddedDatabase().database.embedded, join(cwd, ".countersign"), { recursive: true });
  const { child, output, ended } = startCli(["dev", "--port", "0"], { cwd });
  const listLinks = () => output.stdout.match(/http:\S+\/dev\/sign-in\/\S+/g) ?? [];
  const waitForStart = (count: number) =>
    expect.poll(() => (listLinks().length === count ? true : output), { timeout: 60_000 }).toBe(true);

  await waitForStart(1);
  const link = listLinks()[0]!;
  const url = new URL(link).origin;
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(output.stdout).toMatch(/agent +refund +yes +none \(reviewed\)\nagent +search +yes +read\n/);
  expect(output.stdout).toContain(`LangGraph clients: ${url}/langgraph`);
  expect(output.stderr).toContain("`auth` in langgraph.json is ignored.");

  const preview = await fetch(link);
  expect([preview.status, preview.headers.getSetCookie()]).toEqual([200, []]);
  const postLink = (target: string) => fetch(target, { method: "POST", redirect: "manual" });
  expect((await postLink(`${link}x`)).status).toBe(410);
  const attempts = await Promise.all([postLink(link), postLink(link)]);
  expect(attempts.map(({ status }) => status).sort()).toEqual([303, 410]);
  const cookie = attempts.flatMap(({ headers }) => headers.getSetCookie().map((text) => text.split(";")[0])).join("; ");

  const callApi = async (headers: object, path: string, body?: object) => {
    const init = body && { method: "POST", body: JSON.stringify(body) };
    return (await fetch(url + path, { ...init, headers: { "content-type": "application/json", ...headers } })).json();
  };
  const agent = { authorization: `Bearer ${/Agent API key: (\S+)/.exec(output.stdout)![1]}` };
  await callApi(agent, "/v1/threads", { id: "t", graph: "factory", input: { messages: ["Refund me"] } });
  const [request] = (await callApi(agent, "/v1/threads/t?wait=30")).requests;

  const [created, missing] = await Promise.all([
    runCli(["keys", "create", "ada", "--role", "reviewer"], { cwd }),
    runCli(["users", "update", "nobody@example.com", "--disable", "--json"], { cwd }),
  ]);
  expect(await callApi({ authorization: `Bearer ${created.stdout.trim()}` }, "/v1/me")).toMatchObject({ id: "ada" });
  expect(JSON.parse(missing.stderr).code).toBe("not_found");
  expect((await runCli(["keys", "list"], { cwd })).stdout).toMatch(/ada +reviewer +\d{4}-/);
  expect((await fetch(`${url}/dev/operator/keys/list`, { method: "POST" })).status).toBe(404);

  writeFileSync(join(cwd, "agent.ts"), "export const agent = ;");
  await expect.poll(() => output.stderr, { timeout: 60_000 }).toMatch(/cannot be loaded.*Waiting for a change/s);
  writeFileSync(join(cwd, "agent.ts"), createAgentSource("send"));
  await waitForStart(2);
  expect(output.stdout).toMatch(/search +yes +send/);

  const { version, digest } = request;
  await callApi({ cookie }, `/v1/requests/${request.id}/decision`, { decision: "approve", version, digest });
  expect((await callApi(agent, "/v1/threads/t?wait=30")).status).toBe("done");
  expect(readFileSync(join(cwd, "effects.log"), "utf8")).toBe("main");

  child.kill("SIGTERM");
  expect((await ended).code).toBe(0);
  expect(existsSync(join(cwd, ".countersign/dev.json"))).toBe(false);
});

test("refuses production, also from .env, before it loads the project", async () => {
  const cwd = createProject({ "countersign.config.ts": "throw new Error('loaded');", ".env": "NODE_ENV=production" });
  const { code, stderr } = await runCli(["dev", "--port", "0"], { cwd, env: { NODE_ENV: undefined } });
  expect([code, stderr]).toEqual([1, expect.stringContaining("NODE_ENV is production")]);
});
