import { mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { tool } from "@langchain/core/tools";
import { NotExecuted } from "countersign";
import { createGatedDeepAgent } from "countersign/deepagents";
import { createSkillsMiddleware, FilesystemBackend } from "deepagents";
import { createAgent } from "langchain";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { startService } from "../support/service.js";

const input = createUserInput("Update the notes.");
const createModel = (...calls) => createScriptedModel(calls.map(([name, args]) => [{ name, args }]));
const createTaskCall = (name) => ["task", { description: "Subtask", subagent_type: name }];
const EDIT = ["edit_file", { file_path: "/notes.txt", old_string: "two", new_string: "2" }];
const SKILL = "---\nname: billing\ndescription: Pays invoices.\nmetadata:\n  include_tools: pay\n---\nCall pay.\n";

function createWorkspace() {
  const directory = mkdtempDisposableSync(join(tmpdir(), "countersign-deep-"));
  onTestFinished(() => directory.remove());
  const path = join(directory.path, "notes.txt");
  writeFileSync(path, "one\ntwo\n");
  const backend = new FilesystemBackend({ rootDir: directory.path, virtualMode: true });
  return { backend, path, readNotes: () => readFileSync(path, "utf8") };
}

async function runAgent(params, settings = {}) {
  const server = await startService({ graphs: { agent: createGatedDeepAgent(params, settings) } });
  const thread = await server.run("agent", input);
  const getThread = async () => (await server.get("bot", `/v1/threads/${thread.id}`)).body;
  const waitUntilDone = () => expect.poll(getThread).toMatchObject({ status: "done" });
  const editRequest = ({ id, version, args }, change) =>
    server.post("ana", `/v1/requests/${id}/versions`, { version, args: { ...args, ...change } });
  return { ...server, thread, request: thread.request, getThread, waitUntilDone, editRequest };
}

test("reads without review, shows an edit as a diff, and shows it again after the file changes", async () => {
  const { backend, path, readNotes } = createWorkspace();
  const server = await runAgent({ model: createModel(["read_file", { file_path: "/notes.txt" }], EDIT), backend });
  expect(server.request.display.view).toEqual({
    kind: "file",
    path: "/notes.txt",
    diff: "@@ -1,2 +1,2 @@\n one\n-two\n+2",
  });
  writeFileSync(path, "zero\ntwo\n");
  await server.approve(server.request);
  const revised = await server.until(server.request, { version: 2, status: "pending" });
  expect(revised.display.view.diff).toContain(" zero\n-two\n+2");
  expect(readNotes()).toBe("zero\ntwo\n");
  await server.approve(revised);
  await server.waitUntilDone();
  expect(readNotes()).toBe("zero\n2\n");
});

test("a reviewer's edit of a file in the agent's state gets a new diff, and one approval", async () => {
  const model = createModel(["write_file", { file_path: "/notes.txt", content: "two\n" }], EDIT, [
    "read_file",
    { file_path: "/notes.txt" },
  ]);
  const server = await runAgent({ model });
  expect(server.request.display).toMatchObject({ title: "Create /notes.txt", view: { diff: "@@ -0,0 +1,1 @@\n+two" } });
  await server.approve(server.request);
  await expect.poll(server.getThread).toMatchObject({ requests: [{ action: "edit_file" }] });
  const [request] = (await server.getThread()).requests;
  expect((await server.editRequest(request, { file_path: "/other.txt" })).body.code).toBe("not_editable");
  const edited = (await server.editRequest(request, { new_string: "II" })).body;
  expect(edited.display.view.diff).toContain("-two\n+II");
  await server.approve(edited);
  await server.waitUntilDone();
  expect(model.results.at(-1)).toContain("II");
});

test.each([
  ["general-purpose", () => []],
  ["writer", () => [{ name: "writer", description: "Writes.", systemPrompt: "Write." }]],
])("gates the file tools of the subagent %s", async (name, createSubagents) => {
  const { backend, readNotes } = createWorkspace();
  const model = createScriptedModel((messages, turn) => {
    const [toolName, args] = messages.some(({ text }) => text === "Subtask") ? EDIT : createTaskCall(name);
    return turn ? "done" : [{ name: toolName, args }];
  });
  const server = await runAgent({ model, backend, subagents: createSubagents() });
  expect(readNotes()).toBe("one\ntwo\n");
  const edited = (await server.editRequest(server.request, { new_string: "II" })).body;
  expect(edited.display.view.diff).toContain("-two\n+II");
  await server.approve(edited);
  await server.waitUntilDone();
  expect(readNotes()).toBe("one\nII\n");
});

test("subagents' tools may share a name, and do not inherit a built-in tool's tier", async () => {
  const effects = [];
  const createParts = (owner) => ({
    model: createModel(["grep", {}]),
    tools: [tool(() => String(effects.push(owner)), { name: "grep", description: owner, schema: z.object({}) })],
  });
  const subagents = [
    { name: "first", description: "First.", runnable: createAgent(createParts("first")) },
    { name: "second", description: "Second.", runnable: createAgent(createParts("second")) },
  ];
  const calls = ["first", "second"].map(createTaskCall).map(([name, args]) => ({ name, args }));
  const server = await runAgent({ model: createScriptedModel([calls]), subagents });
  expect([server.thread.requests.length, effects.length]).toEqual([2, 0]);
  for (const request of server.thread.requests) await server.approve(request);
  await server.waitUntilDone();
  expect(effects.sort()).toEqual(["first", "second"]);
});

test.each([
  ["a missing string", [], { old_string: "three" }, /not found/],
  ["a missing file", [], { file_path: "/absent.txt" }, /not found/],
  ["a denied path", [{ operations: ["read", "write"], paths: ["/notes.txt"], mode: "deny" }], {}, /permission denied/],
])("returns an edit with %s to the model, with no review", async (_, permissions, change, expected) => {
  const { backend } = createWorkspace();
  const model = createModel(["edit_file", { ...EDIT[1], ...change }]);
  const { thread } = await runAgent({ model, backend, permissions });
  expect(thread.status).toBe("done");
  expect(model.results[0]).toMatch(expected);
});

test("does not show a file that the agent may write but not read", async () => {
  const { backend, readNotes } = createWorkspace();
  const permissions = [{ operations: ["read"], paths: ["/notes.txt"], mode: "deny" }];
  const { request } = await runAgent({ model: createModel(EDIT), backend, permissions });
  expect(request.display.view.diff).toContain("-two");
  expect(JSON.stringify([request.preview, request.display])).not.toContain("one");
  expect(readNotes()).toBe("one\ntwo\n");
});

test("tells the model of a reviewed call that had no effect", async () => {
  const reserve = tool(() => Promise.reject(new NotExecuted("sold out")), { name: "reserve", schema: z.object({}) });
  const model = createModel(["reserve", {}]);
  const server = await runAgent({ model, tools: [reserve] });
  await server.approve(server.request);
  await server.waitUntilDone();
  expect(model.results).toEqual([expect.stringContaining("sold out")]);
});

test("gates a tool that the skills middleware supplies after the author's middleware", async () => {
  const { backend } = createWorkspace();
  await backend.write("/skills/billing/SKILL.md", SKILL);
  const pay = tool(() => "paid", { name: "pay", schema: z.object({}) });
  const model = createModel(["read_file", { file_path: "/skills/billing/SKILL.md" }], ["pay", {}]);
  const middleware = [createSkillsMiddleware({ backend, sources: ["/skills/"], tools: [pay] })];
  const server = await runAgent({ model, backend, middleware });
  await server.approve(server.request);
  await server.waitUntilDone();
  expect([server.request.action, model.results.at(-1)]).toEqual(["pay", "paid"]);
});

test("refuses an unknown tool name and interruptOn", () => {
  const model = createModel();
  expect(() => createGatedDeepAgent({ model }, { writ_file: "read" })).toThrow(/"writ_file"/);
  expect(() => createGatedDeepAgent({ model, interruptOn: { write_file: true } })).toThrow(/interruptOn/);
});
