import { review } from "countersign";
import { expect, test } from "vitest";
import { verifyAuditLog } from "../../../server/services/audit/verify.js";
import { echoGraph } from "../../support/thread-graphs.js";
import { follow, key, startDesk } from "../services/audit/support.js";

const threadId = "order-7";
const path = `/v1/threads/${threadId}`;

test("two tenants use one thread id on every route, and each sees only its own thread under that id", async () => {
  const observedIds = new Set();
  const kit = await startDesk({
    action: { execute: (_, info) => void observedIds.add(info.threadId) },
    policy: ({ thread }) => observedIds.add(thread.id) && review({ self: true }),
    context: ({ thread }) => void observedIds.add(thread.id),
  });
  const { get, post, service, people } = kit;
  for (const [as, cents] of [
    ["bot", 111],
    ["stranger", 222],
    ["stranger", 222],
  ]) {
    const { status, body } = await post(as, "/v1/threads", {
      graph: "desk",
      id: threadId,
      subject: "s",
      input: { args: { cents } },
    });
    expect([status, body]).toEqual([201, { id: threadId }]);
  }
  expect((await post("stranger", "/v1/threads", { graph: "desk", id: threadId, input: {} })).status).toBe(409);

  const thread = (await get("stranger", `${path}?wait=10`)).body;
  expect(thread).toMatchObject({ id: threadId, values: { args: { cents: 222 } }, requests: [{ threadId }] });
  expect((await get("stranger", `/v1/requests?thread=${threadId}`)).body.items).toMatchObject([
    { args: { cents: 222 } },
  ]);
  await kit.approve(thread.requests[0], "stranger");
  await service.wait(threadId, { as: people.stranger });
  const stream = await service.app.request(`${path}/stream`, { headers: { authorization: "Bearer stranger" } });
  const history = JSON.stringify((await get("stranger", `${path}/history`)).body);
  for (const output of [await stream.text(), history]) {
    expect(output).toContain('"cents":222');
    expect(output).not.toMatch(/"cents":111|order-7\//);
  }

  const fork = await service.wait((await post("stranger", `${path}/fork`)).body.id);
  expect(fork).toMatchObject({ forkedFrom: { threadId }, values: { args: { cents: 222 } } });
  const page = (await get("stranger", "/v1/threads?limit=1")).body;
  expect((await get("stranger", `/v1/threads?cursor=${page.cursor}`)).body.items).toMatchObject([{ id: threadId }]);
  await post("stranger", `${path}/input`, { input: { args: { cents: 333 } } });
  expect((await post("stranger", "/v1/erasures", { subject: "s" })).body.open).toContain(threadId);
  expect((await post("stranger", `${path}/cancel`)).body.status).toBe("cancelled");
  expect((await post("stranger", "/v1/erasures", { subject: "s" })).body.threads).toBe(1);
  expect((await get("stranger", `${path}%2Felsewhere`)).status).toBe(404);

  expect((await get("bot", path)).body).toMatchObject({ status: "waiting", values: { args: { cents: 111 } } });
  expect((await get("bot", `${path}/events`)).body.items).toEqual([]);
  expect(kit.refund.effects).toEqual([{ cents: 222 }]);
  expect(observedIds).toEqual(new Set([threadId, fork.id]));
  await kit.seal();
  expect(JSON.stringify(await follow(kit, { as: "stranger" }))).not.toContain("order-7/");
  expect((await verifyAuditLog(kit.db, key)).faults).toEqual([]);
});

test("in process, a graph sees the caller's id, and only a shared id needs `as`", async () => {
  const { service, people } = await startDesk({ graphs: { echo: echoGraph } });
  await service.invoke("echo", { args: 1 }, { as: people.stranger, threadId });
  expect((await service.wait(threadId)).values).toEqual({ args: 1, end: threadId });

  const streams = [people.bot, people.stranger].map((as) =>
    Array.fromAsync(service.stream("echo", { args: as.id }, { as, threadId, streamMode: "values" })),
  );
  expect((await Promise.all(streams)).map((chunks) => chunks.at(-1))).toEqual([
    { args: "bot", end: threadId },
    { args: "stranger", end: threadId },
  ]);
  await expect(service.wait(threadId)).rejects.toMatchObject({ code: "ambiguous_thread" });
  expect((await service.wait(threadId, { as: people.bot })).values.args).toBe("bot");
});
