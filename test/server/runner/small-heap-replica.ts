// A replica whose graphs write large states or exhaust the heap. It prints its URL.
import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { createService } from "countersign/server";
import { createUserDirectory } from "../../support/people.js";

const State = Annotation.Root({ step: Annotation, steps: Annotation, megabytes: Annotation, text: Annotation });
const createGraph = (node) =>
  new StateGraph(State)
    .addNode("work", node)
    .addEdge(START, "work")
    .addConditionalEdges("work", ({ step, steps }) => (step < steps ? "work" : END))
    .compile();

let hasFailed = false;

const graphs = {
  large: createGraph(({ step = 0, steps, megabytes }) => ({
    step: step + 1,
    text: step + 1 < steps ? String(step % 10).repeat(megabytes * 1024 * 1024) : "",
  })),
  failsOnce: createGraph(({ step }) => {
    if (!step) return { step: 1, steps: 2, text: "x".repeat(8 * 1024 * 1024) };
    if (hasFailed) return { step: 2 };
    hasFailed = true;
    throw new Error("Failed with 8 MB of state.");
  }),
  slow: createGraph(() => sleep(1000, { text: "finished" })),
  crash: createGraph(async () => {
    await sleep(100);
    process.kill(process.pid, "SIGKILL");
  }),
};

const service = await createService({
  ...JSON.parse(process.argv[2]),
  graphs,
  identity: createUserDirectory().identity,
});
console.log((await service.listen({ port: 0 })).url);
