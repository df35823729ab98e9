import { gatedTools } from "countersign";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../../support/model.js";
import { createRecordingAction, startService } from "../../support/service.js";

const PIN = "7391-QX";

/** Forks a thread `depth` times in a chain, and erases every thread but the last fork, which is still waiting. */
async function forkAndEraseAncestors(depth, sensitive) {
  const pay = createRecordingAction({ schema: z.object({ pin: z.string() }), sensitive });
  const lookup = createRecordingAction({ name: "lookup", display: ({ query }) => ({ title: query }) });
  const model = createScriptedModel([
    [{ name: "refund", args: { pin: PIN } }],
    [{ name: "lookup", args: { cents: 1, query: PIN } }],
  ]);
  const agent = createAgent({ model, tools: gatedTools([pay, lookup]) });
  const kit = await startService({ graphs: { agent }, mayInspect: (user) => ["audit", "ana"].includes(user.id) });
  const original = await kit.run("agent", createUserInput(`My pin is ${PIN}`), { subject: "customer" });
  await kit.approve(original.request);
  let thread = await kit.service.wait(original.id);
  for (let index = 0; index < depth; index++) {
    await kit.post("bot", `/v1/threads/${thread.id}/cancel`);
    thread = await kit.service.wait((await kit.post("bot", `/v1/threads/${thread.id}/fork`)).body.id);
  }
  const erasure = await kit.post("admin", "/v1/erasures", { subject: "customer" });
  expect(erasure.body).toMatchObject({ threads: depth, open: [thread.id] });
  const paths = [`/v1/threads/${thread.id}`, `/v1/threads/${thread.id}/history`, `/v1/requests?thread=${thread.id}`];
  const listPathsWithPin = async (userId) => {
    const responses = await Promise.all(paths.map((path) => kit.get(userId, path)));
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 200]);
    return paths.filter((_, index) => JSON.stringify(responses[index].body).includes(PIN));
  };
  return { ...kit, fork: thread, lookup, paths, listPathsWithPin };
}

test.each([1, 2])("a fork at depth %i stays redacted after its ancestors are erased", async (depth) => {
  const { fork, lookup, paths, listPathsWithPin, approve, service } = await forkAndEraseAncestors(depth, ["pin"]);
  expect(await listPathsWithPin("audit")).toEqual([]);
  expect(await listPathsWithPin("admin")).toEqual([]);
  expect(await listPathsWithPin("ana")).toEqual(paths);
  await approve(fork.requests[0]);
  await service.wait(fork.id);
  expect(lookup.effects).toEqual([{ cents: 1, query: PIN }]);
});

test("a fork is not redacted if its erased original had no sensitive value", async () => {
  const { paths, listPathsWithPin } = await forkAndEraseAncestors(1, []);
  expect(await listPathsWithPin("audit")).toEqual(paths);
});
