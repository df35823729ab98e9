import { createClient } from "countersign/client";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

const refund = createRecordingAction();
const clients = {};
let [service, threadId, requestId] = [];

beforeAll(async () => {
  ({ service } = await startService({
    keep: true,
    identity: undefined,
    graphs: { desk: createSingleCallGraph(refund) },
  }));
  const { url } = await service.listen({ port: 0 });
  for (const [name, role] of Object.entries({ bot: "agent", ana: "reviewer", fay: "finance", admin: "admin" })) {
    const { secret } = await service.keys.create({ name, roles: [role] });
    clients[name] = createClient({ url, key: secret });
  }
  threadId = (await clients.bot.threads.start({ graph: "desk", input: { args: { cents: 1 } } })).id;
  requestId = (await clients.bot.threads.wait(threadId)).requests[0].id;
});
afterAll(() => service.close());

test("requests.candidates filters by q, and returns ids that reassign accepts", async () => {
  const { users } = await clients.admin.requests.candidates(requestId, { q: "fay" });
  expect(users).toMatchObject([{ id: "fay", roles: ["finance"] }]);
  await expect(clients.ana.requests.candidates(requestId)).rejects.toMatchObject({ status: 403 });
  const { groups } = await clients.admin.requests.reassign(requestId, { users: [users[0].id] });
  expect(groups).toMatchObject([{ users: ["fay"] }]);
});

test("threads.events returns who cancelled the thread, and why", async () => {
  await clients.bot.threads.cancel(threadId, { reason: "Duplicate order" });
  expect(await clients.bot.threads.events(threadId)).toMatchObject([
    { type: "thread.cancelled", actor: "bot", content: { reason: "Duplicate order" } },
  ]);
});

test("audit.access pages through key operations, newest first", async () => {
  const firstPage = await clients.admin.audit.access({ limit: 3 });
  const lastPage = await clients.admin.audit.access({ cursor: firstPage.cursor });
  const names = [...firstPage.items, ...lastPage.items].map(({ facts }) => facts.name);
  expect(names).toEqual(["admin", "fay", "ana", "bot"]);
});

test("audit.status returns whether the service has a seal key", async () => {
  expect(await clients.bot.audit.status()).toEqual({ keyed: false });
});
