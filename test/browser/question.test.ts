import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { askHuman } from "countersign";
import { expect, test } from "vitest";
import { z } from "zod";
import { expectAccessible, expectText, getButton, getRegion, startInspector } from "./support.js";

const schema = z.object({ account: z.enum(["main", "eu"]), count: z.int().max(5) });
const ask = new StateGraph(Annotation.Root({ answer: Annotation }))
  .addNode("ask", async () => ({ answer: await askHuman({ question: "Which <b>account</b>?", schema }) }))
  .addEdge(START, "ask")
  .compile();
const { open, service, until } = await startInspector({ graphs: { ask } });

test("a reviewer answers a question in its form, and cannot approve it", async () => {
  const { requests } = await service.invoke("ask", {}, { as: { id: "bot", roles: ["agent"] } });
  const page = await open("ana", `/requests/${requests[0].id}`);
  await expectText(getRegion(page, "Question"), "Which <b>account</b>?");
  expect(await getButton(page, /^Approve/).count()).toBe(0);
  await expectAccessible(page);
  await page.getByLabel("Account", { exact: true }).selectOption({ label: "eu" });
  await page.getByLabel("Count", { exact: true }).fill("3");
  await getButton(page, "Send answer").click();
  await until(requests[0], { result: { account: "eu", count: 3 } });
  await expectText(getRegion(page, "Question"), /Answered.*by/);
});
