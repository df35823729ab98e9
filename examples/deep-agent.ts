// A deep agent that edits a real file, after a reviewer has approved the diff.
import { mkdtempDisposable, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createGatedDeepAgent } from "countersign/deepagents";
import { createService } from "countersign/server";
import { FilesystemBackend } from "deepagents";
import { FakeToolCallingModel } from "langchain";

await using workspace = await mkdtempDisposable(join(tmpdir(), "workspace-"));
const path = join(workspace.path, "settings.ini");
await writeFile(path, "retries = 3\ntimeout = 10\n");

// Use your own model here.
const args = { file_path: "/settings.ini", old_string: "timeout = 10", new_string: "timeout = 30" };
const model = new FakeToolCallingModel({ toolCalls: [[{ id: "1", name: "edit_file", args }], []] });
const backend = new FilesystemBackend({ rootDir: workspace.path, virtualMode: true });
const service = await createService({ graphs: { editor: createGatedDeepAgent({ model, backend }) } });

const input = { messages: [{ role: "user", content: "Raise the timeout to 30." }] };
const thread = await service.invoke("editor", input, { as: { id: "bot", roles: ["agent"] } });
for (const { id, version, digest, display } of thread.requests) {
  console.log(display?.view);
  await service.decide(id, { decision: "approve", version, digest }, { as: { id: "you", roles: ["reviewer"] } });
}
await service.wait(thread.id);
console.log(await readFile(path, "utf8"));
await service.close();
