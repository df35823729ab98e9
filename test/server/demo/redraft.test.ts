import { gatedTools } from "countersign";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { ScriptedModel } from "../../../graphs/examples/scripted-model.js";
import { createThreadOptions } from "../../../graphs/examples/support-desk.js";
import { startKit } from "../../support/kit.js";
import { createRecordingAction } from "../../support/service.js";

const schema = z.looseObject({ text: z.string() });
const draft = createRecordingAction({ name: "save_draft", tier: "draft", schema });
const send = createRecordingAction({ name: "send_email", tier: "send", schema });
const kit = await startKit({
  graphs: { desk: createAgent({ model: new ScriptedModel({}), tools: gatedTools([draft, send]) }) },
});

test("the demo's model redrafts its reply after a change request", async () => {
  const { input } = createThreadOptions({ id: 1, email: "maya@example.com", subject: "Hello", body: "Are you open?" });
  const [first] = (await kit.start("desk", input)).requests;
  await kit.requestChanges(first, { reason: 'Add "We open at nine."' });
  const second = (await kit.thread(first)).requests.find(({ status }) => status === "pending");
  expect(second).toMatchObject({ action: "send_email", revises: { requestId: first.id } });
  await kit.approve(second);
  expect(send.effects).toMatchObject([{ text: expect.stringContaining("\n\nWe open at nine.\n\n") }]);
});
