// Starts a service on the database options in argv[2], and prints its URL.

import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { defineAction } from "countersign";
import { createService } from "countersign/server";
import { z } from "zod";
import { createUserDirectory } from "../../support/people.js";

const countGraph = new StateGraph(Annotation.Root({ rows: Annotation }))
  .addNode("count", ({ rows }) => ({ rows: rows.length }))
  .addEdge(START, "count")
  .compile();
const actions = [defineAction({ name: "refund", tier: "purchase", schema: z.looseObject({}), execute() {} })];
const { identity } = createUserDirectory();
const service = await createService({
  ...JSON.parse(process.argv[2]),
  graphs: { count: countGraph },
  actions,
  identity,
  log: "silent",
});
console.log((await service.listen({ port: 0 })).url);
