import { expect, test } from "vitest";
import { createUserDirectory } from "../../support/people.js";
import { createRecordingAction, startService } from "../../support/service.js";
import { createFanOutGraph } from "../../support/thread-graphs.js";

test("maxPending applies to the parallel requests of an in-process thread that is continued over HTTP", async () => {
  const { people, identity } = createUserDirectory();
  Object.assign(people.bot, { limits: { maxPending: 4 } });
  const { service, post } = await startService({
    identity,
    graphs: { fan: createFanOutGraph(createRecordingAction()) },
  });
  const expected = { status: "failed", error: { code: "too_many_pending" } };
  await service.invoke("fan", { count: 6 }, { as: people.bot, threadId: "turns" });
  expect((await service.wait("turns")).requests).toHaveLength(6);

  await post("bot", "/v1/threads/turns/input", { input: { count: 7 }, onPending: "cancel" });
  expect(await service.wait("turns")).toMatchObject(expected);
  await post("bot", "/v1/threads/turns/retry");
  expect(await service.wait("turns")).toMatchObject(expected);

  await service.invoke("fan", { count: 6 }, { as: people.bot, threadId: "original" });
  await post("bot", "/v1/threads/original/cancel");
  const fork = await post("bot", "/v1/threads/original/fork");
  expect(await service.wait(fork.body.id)).toMatchObject(expected);
});
