import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { expect, test } from "vitest";
import { createRecordingAction, startService } from "../../support/service.js";

const State = Annotation.Root({ order: Annotation });

function createGraph(chargeNode, suffix) {
  const [charge, ship] = [`charge${suffix}`, `ship${suffix}`];
  return new StateGraph(State)
    .addNode({ load: () => ({}), prepare: () => ({}), [ship]: () => ({ order: "shipped" }) })
    .addNode(charge, chargeNode)
    .addEdge(START, "load")
    .addEdge(START, "prepare")
    .addEdge("prepare", charge)
    .addEdge(["load", charge], ship)
    .compile();
}

test("a node and a join that an earlier turn left pending do not strand a turn that began after their removal", async () => {
  const action = createRecordingAction();
  const before = await startService({ graphs: { desk: createGraph(() => Promise.reject(new Error("Defect")), "V1") } });
  const { id, status } = await before.run("desk", { order: "A7" });
  expect(status).toBe("failed");
  await before.service.close();

  const after = await startService({
    graphs: { desk: createGraph(gated(action, { args: () => ({ cents: 1 }) }), "V2") },
    stored: before.stored,
  });
  const { request } = await after.run("desk", { order: "A8" }, { threadId: id });
  await after.approve(request);
  expect(await after.service.wait(id)).toMatchObject({ status: "done", values: { order: "shipped" } });
  expect(action.effects).toHaveLength(1);
});
