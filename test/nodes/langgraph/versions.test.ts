import { createRequire } from "node:module";
import { Pregel } from "@langchain/langgraph/pregel";
import { gated } from "countersign";
import { expect, onTestFinished, test, vi } from "vitest";
import { assertCompatibleVersions, TESTED_VERSIONS } from "../../../nodes/execution/langgraph/version-check.js";
import manifest from "../../../package.json" with { type: "json" };
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

// Every service in this file starts on an untested version.
vi.mock("@langchain/langgraph/package.json", () => ({ default: { version: "1.8.999" } }));

function replacePregelMethod(name, wrap) {
  const original = Pregel.prototype[name];
  Pregel.prototype[name] = wrap(original);
  onTestFinished(() => {
    Pregel.prototype[name] = original;
  });
}

const startDesk = () => startService({ graphs: { desk: createSingleCallGraph(createRecordingAction()) } });

test("the peer ranges are the patch releases of the tested versions", () => {
  const names = ["@langchain/langgraph", "@langchain/core"];
  expect(TESTED_VERSIONS).toBe(names.map((name) => `${name} ${manifest.devDependencies[name]}`).join(" with "));
  for (const name of names) expect(manifest.peerDependencies[name]).toBe(`~${manifest.devDependencies[name]}`);
});

test("an untested version that keeps the contracts starts", async () => {
  const { run } = await startDesk();
  expect((await run("desk", { args: { cents: 1 } })).status).toBe("waiting");
});

test("the tested versions are not probed", async () => {
  replacePregelMethod("_streamIterator", () => undefined);
  await expect(assertCompatibleVersions(TESTED_VERSIONS)).resolves.toBeUndefined();
});

test.for(["_runLoop", "_defaults", "_streamIterator"])("start-up fails if %s is missing", async (name) => {
  replacePregelMethod(name, () => undefined);
  await expect(startDesk()).rejects.toMatchObject({
    code: "unsupported_version",
    message: expect.stringContaining(name),
  });
});

test("start-up names a contract whose behaviour changed, and both versions", async () => {
  replacePregelMethod(
    "_runLoop",
    (original) =>
      function (params) {
        const { tick } = params.runner;
        // The runner bypasses the instance's method, which is the intercepted one.
        params.runner.tick = (options) => {
          delete params.runner._executeTasksWithRetry;
          return tick.call(params.runner, options);
        };
        return original.call(this, params);
      },
  );
  await expect(startDesk()).rejects.toThrow(/langgraph 1\.8\.999 .* changed _executeTasksWithRetry \(tested: /);
});

test("a CommonJS subgraph behind a function does not resume without its pending node", async () => {
  const commonJs = createRequire(import.meta.url)("@langchain/langgraph");
  const { Annotation, START, StateGraph } = await import("@langchain/langgraph");
  const action = createRecordingAction();
  function createOptions(nodeName) {
    const node = gated(action, { args: () => ({ cents: 1 }) });
    const inner = new commonJs.StateGraph(commonJs.Annotation.Root({ value: commonJs.Annotation }))
      .addNode(nodeName, (state) => node.invoke(state))
      .addEdge(START, nodeName)
      .compile();
    const desk = new StateGraph(Annotation.Root({ value: Annotation }))
      .addNode("outer", (state) => inner.invoke(state))
      .addEdge(START, "outer")
      .compile();
    return { graphs: { desk }, internalActions: [action] };
  }
  const before = await startService(createOptions("refund"));
  const { id, request } = await before.run("desk", { value: 1 });
  await before.service.close();
  const after = await startService({ ...createOptions("renamed"), stored: before.stored });
  await after.approve(request);
  await expect
    .poll(async () => (await after.get("bot", `/v1/threads/${id}`)).body)
    .toMatchObject({ status: "stranded", reason: expect.stringContaining("outer|refund") });
  expect(action.effects).toEqual([]);
});
