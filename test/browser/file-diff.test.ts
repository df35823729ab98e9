import { createGatedDeepAgent } from "countersign/deepagents";
import { expect, test } from "vitest";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { expectAccessible, expectText, getRegion, startInspector } from "./support.js";

const writeCall = { name: "write_file", args: { file_path: "/page.html", content: "<h1>Title</h1>\n<p>New</p>\n" } };
const agent = createGatedDeepAgent({ model: createScriptedModel([[writeCall]]) });
const app = await startInspector({ graphs: { agent } });

test("a file write is shown as a diff, with its markup as text", async () => {
  const now = new Date().toISOString();
  const file = { content: "<h1>Title</h1>\n<p>Old</p>\n", mimeType: "text/html", created_at: now, modified_at: now };
  const { request } = await app.run("agent", { ...createUserInput("Update the page."), files: { "/page.html": file } });
  const page = await app.open("ana", `/requests/${request.id}`);
  const diff = getRegion(page, "File change");
  await expectText(diff, "/page.html 1 line added, 1 removed");
  expect(await diff.locator("del, ins").allInnerTexts()).toEqual(["-<p>Old</p>", "+<p>New</p>"]);
  await expectAccessible(page);
});
