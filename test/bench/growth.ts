// Ten times the job should take about ten times as long.
import { setMaxListeners } from "node:events";
import { Annotation, END, Send, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { ARGS, buildSingleNodeGraph, createGatedContender, people } from "./contenders.js";
import { computeMedian, measureMs, round, sampleInterleaved, withPostgres } from "./measure.js";

const State = Annotation.Root({ size: Annotation, done: Annotation({ reducer: (a, b) => a + b, default: () => 0 }) });
const createCountingGraph = (action) =>
  new StateGraph(State).addNode("call", gated(action, { args: () => ARGS, update: () => ({ done: 1 }) }));
const buildSequentialGraph = (action) =>
  createCountingGraph(action)
    .addEdge(START, "call")
    .addConditionalEdges("call", ({ done, size }) => (done < size ? "call" : END))
    .compile();
const buildParallelGraph = (action) =>
  createCountingGraph(action)
    .addConditionalEdges(START, ({ size }) => Array.from({ length: size }, () => new Send("call", {})))
    .compile();

const approveConcurrently = (requests, approve) => Promise.all(requests.map(approve));
async function approveSequentially(requests, approve) {
  for (const request of requests) await approve(request);
}

const JOBS = {
  "a thread of 200 calls": [buildSequentialGraph, (part) => ({ size: 200 * part }), approveConcurrently],
  "200 calls at once, approved together": [buildParallelGraph, (part) => ({ size: 200 * part }), approveConcurrently],
  "200 calls at once, approved in turn": [buildParallelGraph, (part) => ({ size: 200 * part }), approveSequentially],
  "1 MB of arguments": [
    buildSingleNodeGraph,
    (part) => ({ args: { ...ARGS, text: createRandomText(1_000_000 * part) } }),
    approveConcurrently,
  ],
};

/** Text that Postgres cannot compress away. */
const createRandomText = (length) => Array.from({ length: length / 40 }, () => `${crypto.randomUUID()} is `).join("");

export default () =>
  withPostgres(async (url) => {
    // LangGraph warns of a leak at each step with more than ten tasks.
    setMaxListeners(0);
    const table = {};
    for (const [name, [build, createInput, approveAll]] of Object.entries(JOBS)) {
      const { service, approve, close } = await createGatedContender(url, build);
      const run = (input) => () =>
        measureMs(async () => {
          let thread = await service.invoke("main", input, { as: people.bot });
          while (thread.status === "waiting") {
            await approveAll(thread.requests, approve);
            thread = await service.wait(thread.id);
          }
          if (thread.status !== "done") throw new Error(thread.error?.message);
        });
      const { tenth, whole } = await sampleInterleaved(5, { tenth: run(createInput(0.1)), whole: run(createInput(1)) });
      const [small, large] = [computeMedian(tenth), computeMedian(whole)];
      table[name] = { "a tenth, ms": round(small), "whole, ms": round(large), ratio: round(large / small) };
      await close();
    }
    console.log("Medians of 5 interleaved rounds.");
    console.table(table);
  });
