import { review } from "countersign";
import { pino } from "pino";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

const args = { cents: 1 };
const startCallService = (options = {}, action = createRecordingAction()) =>
  startService({ graphs: { call: createSingleCallGraph(action) }, ...options });

test("read and decide permissions on a request depend on role and tenant", async () => {
  const { run, get, approve, people } = await startCallService();
  people.privilegedAgent = { id: "privilegedAgent", roles: ["agent", "reviewer", "admin"] };
  const { request } = await run("call", { args });
  const expected = {
    nobody: [401, 401, 0],
    bot: [200, 403, 1],
    privilegedAgent: [200, 403, 1],
    audit: [200, 403, 1],
    admin: [200, 403, 1],
    otherBot: [404, 404, 0],
    fay: [404, 404, 0],
    stranger: [404, 404, 0],
    ana: [200, 200, 1],
  };
  for (const [userId, expectedResults] of Object.entries(expected)) {
    for (const suffix of ["/events", "/versions"])
      expect((await get(userId, `/v1/requests/${request.id}${suffix}`)).status).toBe(expectedResults[0]);
    const readStatus = (await get(userId, `/v1/requests/${request.id}`)).status;
    const listedCount = (await get(userId, "/v1/requests")).body.items?.length ?? 0;
    expect([userId, readStatus, (await approve(request, userId)).status, listedCount]).toEqual([
      userId,
      ...expectedResults,
    ]);
  }
});

test("a person decides their own request only if the ruling sets self", async () => {
  const { run, approve, people } = await startCallService({
    policy: ({ args: { cents } }) => review({ self: cents > 1 }),
  });
  const createOwnRequest = async (cents) => (await run("call", { args: { cents } }, { as: people.rita })).request;
  expect((await approve(await createOwnRequest(1), "rita")).status).toBe(403);
  expect((await approve(await createOwnRequest(2), "rita")).status).toBe(200);
});

test("permissions can depend on the arguments", async () => {
  const { run, approve } = await startCallService({ policy: ({ args: { owner } }) => review({ users: [owner] }) });
  const { request } = await run("call", { args: { ...args, owner: "fay" } });
  expect([(await approve(request, "ana")).status, (await approve(request, "fay")).status]).toEqual([404, 200]);
});

test("raw state is returned only to the starter and to users that mayInspect allows", async () => {
  const { service, run, get, post } = await startCallService({
    mayInspect: (user) => ["ben", "stranger"].includes(user.id),
  });
  const { id, request } = await run("call", { args, end: "PRIVATE" });
  for (const userId of ["otherBot", "fay", "stranger"]) {
    for (const suffix of ["", "/history", "/stream"])
      expect((await get(userId, `/v1/threads/${id}${suffix}`)).status).toBe(404);
    expect((await get(userId, "/v1/threads")).body.items).toEqual([]);
  }
  for (const [suffix, body] of Object.entries({
    input: { input: {} },
    cancel: {},
    retry: {},
    fork: {},
    resume: { interruptId: "x", value: 1 },
  })) {
    expect((await post("ana", `/v1/threads/${id}/${suffix}`, body)).status).toBe(403);
  }
  expect((await get("ana", `/v1/threads/${id}`)).body.requests).toMatchObject([{ id: request.id }]);
  await post("bot", `/v1/threads/${id}/cancel`);
  for (const [userId, seesState] of Object.entries({ bot: true, ben: true, ana: false, audit: false, admin: false })) {
    for (const suffix of ["", "/history", "/stream"]) {
      const response = await service.app.request(`/v1/threads/${id}${suffix}`, {
        headers: { authorization: `Bearer ${userId}` },
      });
      expect([userId, suffix, response.status, (await response.text()).includes("PRIVATE")]).toEqual([
        userId,
        suffix,
        200,
        seesState,
      ]);
    }
  }
});

test("only agents and requesters start threads", async () => {
  const { post } = await startCallService();
  for (const userId of ["ana", "audit", "admin"]) {
    expect((await post(userId, "/v1/threads", { graph: "call", input: { args } })).status).toBe(403);
  }
});

test("an admin may reassign, but not to themselves", async () => {
  const { run, post, approve, events } = await startCallService();
  const { request } = await run("call", { args });
  const reassign = async (userId, body) => (await post(userId, `/v1/requests/${request.id}/reassign`, body)).status;
  expect(await reassign("ana", { users: ["fay"] })).toBe(403);
  expect(await reassign("admin", { roles: ["admin"] })).toBe(403);
  expect(await reassign("admin", {})).toBe(400);
  expect(await reassign("admin", { users: ["fay"] })).toBe(200);
  expect([(await approve(request, "ana")).status, (await approve(request, "fay")).status]).toEqual([404, 200]);
  expect((await events(request))[1]).toMatchObject({ type: "reassigned", actor: "admin" });
});

test("a note is stored in the audit log, and hidden from the requester", async () => {
  const { run, deny, events, read } = await startCallService();
  const { request } = await run("call", { args });
  await deny(request, "ana", { reason: "No", note: "PRIVATE" });
  expect(JSON.stringify(await events(request))).toContain("PRIVATE");
  expect(JSON.stringify([await events(request, "bot"), await read(request, "bot")])).not.toContain("PRIVATE");
});

describe("a sensitive value", () => {
  const createQuotingAction = (execute) =>
    createRecordingAction({
      schema: z.object({ cents: z.int(), account: z.string().optional() }),
      sensitive: ["account"],
      resolve: (input) => ({ account: "SECRET-1", ...input }),
      preview: ({ account }) => ({ account }),
      display: ({ account }) => ({ title: `Pay ${account}` }),
      execute,
    });

  test.each([
    ["result", ({ account }) => ({ id: account })],
    ["error", ({ account }) => Promise.reject(new Error(`No route to ${account}`))],
  ])("is visible only to approvers, also when quoted in the %s", async (_, execute) => {
    const logLines = [];
    const sink = { write: (line) => logLines.push(line) };
    const policy = ({ args: { account } }) => review({ reason: `Pays ${account}` });
    const { service, run, post, approve, read, get } = await startCallService(
      { policy, log: pino({ level: "debug" }, sink) },
      createQuotingAction(execute),
    );
    const thread = await run("call", { args });
    const path = `/v1/requests/${thread.request.id}`;
    expect((await read(thread.request, "ana")).args.account).toBe("SECRET-1");
    await approve(
      (await post("ana", `${path}/versions`, { version: 1, args: { cents: 1, account: "SECRET-2" } })).body,
    );
    await service.wait(thread.id);
    await post("ana", `${path}/resolution`, { outcome: "succeeded", note: "Found SECRET-2" });
    const outputs = [thread, await service.wait(thread.id), logLines];
    for (const userId of ["bot", "audit", "admin"]) {
      for (const route of [
        path,
        `${path}/versions`,
        `${path}/events`,
        "/v1/requests",
        `/v1/threads/${thread.id}/history`,
      ]) {
        outputs.push((await get(userId, route)).body);
      }
      expect((await get(userId, "/v1/requests?q=SECRET")).body.items).toEqual([]);
    }
    expect(outputs[1].status).toBe("done");
    expect(logLines.join()).toContain(thread.request.id);
    expect(JSON.stringify(outputs)).not.toContain("SECRET");
  });
});

test("a cross-site write is rejected, and a non-browser client needs no CSRF token", async () => {
  const { run, post } = await startCallService({ publicUrl: "https://example.com/tools" });
  const { request } = await run("call", { args });
  const body = { decision: "approve", version: 1, digest: request.digest };
  const postDecision = async (headers) =>
    (await post("ana", `/v1/requests/${request.id}/decision`, body, headers)).status;
  for (const origin of ["https://other.example", "null", "https://example.com.other.example", "http://localhost:9"]) {
    expect(await postDecision({ origin })).toBe(403);
  }
  expect(await postDecision({ "sec-fetch-site": "same-site" })).toBe(403);
  for (const headers of [{}, { origin: "https://example.com" }, { origin: "http://localhost" }])
    expect(await postDecision(headers)).toBe(200);
});

test("without a custom identity, an API key works until it is revoked", async () => {
  const refund = createRecordingAction();
  const { service, run, get, approve } = await startCallService({ identity: undefined }, refund);
  const { id, secret } = await service.keys.create({ name: "ana", roles: ["reviewer"] });
  const thread = await run("call", { args });
  expect((await get("ana", "/v1/requests")).status).toBe(401);
  expect((await approve(thread.request, secret)).body.decided.by).toBe("ana");
  await service.wait(thread.id);
  expect(refund.effects).toHaveLength(1);
  expect(JSON.stringify(await service.keys.list())).not.toContain(secret);
  await service.keys.revoke(id);
  expect((await get(secret, "/v1/requests")).status).toBe(401);
});
