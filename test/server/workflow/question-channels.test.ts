import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { askHuman } from "countersign";
import { createClient } from "countersign/client";
import { expect, test } from "vitest";
import { z } from "zod";
import { runCli } from "../../support/cli.js";
import { startMailHarness } from "../notifications/support.js";

const ask = new StateGraph(Annotation.Root({ answers: Annotation }))
  .addNode("ask", async () => {
    const schemas = [z.string(), z.int(), z.boolean(), z.string().max(9)];
    const callResults = await Promise.all(schemas.map((schema, index) => askHuman({ question: `${index}?`, schema })));
    return { answers: callResults.map(({ result }) => result) };
  })
  .addEdge(START, "ask")
  .compile();

test("parallel questions are emailed, and answered by the CLI, the client and in process", async () => {
  const { service, get, inbox } = await startMailHarness({ graphs: { ask } });
  const { url } = await service.listen({ port: 0 });
  const thread = await service.invoke("ask", {}, { as: { id: "bot", roles: ["agent"] } });
  const questions = thread.requests.toSorted((a, b) => a.args.question.localeCompare(b.args.question));
  await expect.poll(() => inbox.messages.map(({ text }) => text).join()).toContain("Answer needed: 0?");

  const env = { COUNTERSIGN_URL: url, COUNTERSIGN_API_KEY: "ana" };
  const createBody = ({ version, digest }, value) => ({ version, digest, value });
  await Promise.all([
    runCli(["requests", "answer", questions[0].id, "42"], { env }),
    runCli(["requests", "answer", questions[1].id, "42"], { env }),
    createClient({ url, key: "ben" }).requests.respond(questions[2].id, createBody(questions[2], false)),
    service.respond(questions[3].id, createBody(questions[3], "eu"), { as: { id: "ana", roles: ["reviewer"] } }),
  ]);
  await expect
    .poll(async () => (await get("bot", `/v1/threads/${thread.id}`)).body)
    .toMatchObject({ status: "done", values: { answers: ["42", 42, false, "eu"] } });
});
