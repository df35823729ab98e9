import { allow, deny as denyRuling, InvalidArguments, review } from "countersign";
import { expect, test } from "vitest";
import { z } from "zod";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

/** A service with one pending refund. `config.policy` can be changed while it waits. */
async function startPendingRefund(options = {}, policy?, args = { cents: 100 }) {
  const refund = createRecordingAction(options);
  const config = { policy };
  const kit = await startService({
    graphs: { call: createSingleCallGraph(refund) },
    policy: (call) => config.policy?.(call),
  });
  const thread = await kit.run("call", { args });
  const edit = (request, editedArgs, as = "ana") =>
    kit.post(as, `/v1/requests/${request.id}/versions`, { version: request.version, args: editedArgs });
  return { ...kit, ...thread, config, edit, effects: refund.effects, waitForThread: () => kit.service.wait(thread.id) };
}

test("a repeated approval returns 200, counts as one vote, and has one effect", async () => {
  const { request, approve, waitForThread, effects, events } = await startPendingRefund();
  const responses = await Promise.all(Array.from({ length: 8 }, () => approve(request)));
  expect(responses.map(({ status }) => status)).toEqual(Array(8).fill(200));
  await waitForThread();
  expect((await approve(request)).body).toMatchObject({ votes: [{ by: "ana" }], outcome: "succeeded" });
  expect(await approve(request, "ben")).toMatchObject({
    status: 409,
    body: { code: "already_decided", decidedBy: "ana" },
  });
  expect(effects).toHaveLength(1);
  expect((await events(request)).map(({ type }) => type)).toEqual(["proposed", "approved", "claimed", "finished"]);
});

test.each([{ args: { cents: 1 } }, { state: {} }, { decision: "edit" }, { digest: undefined }, { version: "1" }])(
  "a decision with %j returns 400",
  async (overrides) => {
    const { request, approve, read } = await startPendingRefund();
    expect((await approve(request, "ana", overrides)).status).toBe(400);
    expect((await read(request)).status).toBe("pending");
  },
);

test("a quorum needs different people, and one denial ends it", async () => {
  const { request, approve, waitForThread, run, deny, effects } = await startPendingRefund({}, () =>
    review({ roles: ["finance"], quorum: 2 }),
  );
  await approve(request, "fay");
  expect((await approve(request, "fay")).body).toMatchObject({ status: "pending", votes: [{ by: "fay" }] });
  expect((await approve(request, "finn")).body.status).toBe("approved");
  await waitForThread();
  const secondRequest = (await run("call", { args: { cents: 2 } })).request;
  await approve(secondRequest, "fay");
  expect((await deny(secondRequest, "finn")).body.status).toBe("denied");
  expect(effects).toEqual([{ cents: 100 }]);
});

test("policy, reviewer, digest and execute all use the resolved arguments, and a fee is added once", async () => {
  const policyAmounts = [];
  const schema = z.object({ cents: z.int(), memo: z.string().default("none") });
  const resolve = (args) => ({ ...args, cents: Math.min(args.cents, 50) + 1 });
  const { request, edit, approve, waitForThread, effects } = await startPendingRefund(
    { schema, resolve },
    ({ args }) => void policyAmounts.push(args.cents),
  );
  expect(request.args).toEqual({ cents: 51, memo: "none" });
  const edited = (await edit(request, { ...request.args, memo: "new" })).body;
  await approve(edited);
  await waitForThread();
  expect(effects).toEqual([{ cents: 51, memo: "new" }]);
  expect(new Set(policyAmounts)).toEqual(new Set([51]));
});

test("an edit is a new version with no votes, which a person must approve even where policy would allow it", async () => {
  const policy = ({ args }) => (args.cents < 10 ? allow() : review({ quorum: 2 }));
  const { request, edit, approve, get, effects } = await startPendingRefund({}, policy);
  await approve(request);
  const edited = (await edit(request, { cents: 5 }, "ben")).body;
  expect(edited).toMatchObject({ id: request.id, version: 2, status: "pending", votes: [], editedBy: "ben" });
  expect(await approve(request, "rita")).toMatchObject({ status: 409, body: { code: "stale_version" } });
  expect((await edit(request, { cents: 6 })).status).toBe(409);
  const { items } = (await get("ana", `/v1/requests/${request.id}/versions`)).body;
  expect(items).toMatchObject([{ digest: request.digest, args: { cents: 100 } }, { args: { cents: 5 } }]);
  expect(effects).toEqual([]);
});

test("an edit that is invalid, not editable, denied or late changes nothing", async () => {
  const policy = ({ args }) => (args.cents > 500 ? denyRuling("Over the limit") : undefined);
  const schema = z.object({ cents: z.int(), order: z.string() });
  const { request, edit, approve, waitForThread, read } = await startPendingRefund(
    { schema, editable: ["cents"] },
    policy,
    {
      cents: 1,
      order: "a",
    },
  );
  expect((await edit(request, { cents: "x", order: "a" })).body).toMatchObject({
    status: 400,
    detail: expect.stringMatching(/cents/),
  });
  expect((await edit(request, { cents: 1, order: "b" })).body).toMatchObject({ status: 400, code: "not_editable" });
  expect((await edit(request, { cents: 900, order: "a" })).body).toMatchObject({
    status: 403,
    detail: expect.stringMatching(/Over the limit/),
  });
  expect((await edit(request, { cents: 1, order: "x".repeat(2 ** 20) })).status).toBe(413);
  await approve(request);
  await waitForThread();
  expect((await edit(request, { cents: 2, order: "a" })).status).toBe(409);
  expect((await read(request)).version).toBe(1);
});

test("an undecided request expires, and a late decision does not reopen it", async () => {
  const { request, approve, until, waitForThread, effects } = await startPendingRefund({}, () =>
    review({ expiresIn: 50 }),
  );
  await until(request, { status: "expired" });
  expect(await approve(request)).toMatchObject({ status: 409, body: { code: "expired" } });
  expect((await waitForThread()).values.end).toMatchObject({ status: "expired", outcome: null });
  expect(effects).toEqual([]);
});

test("a changed preview is shown again, and a third change cancels the request", async () => {
  let price = 1;
  const { request, approve, waitForThread, read, effects } = await startPendingRefund({
    preview: () => ({ price: price++ }),
  });
  let current = request;
  for (const version of [2, 3]) {
    await approve(current);
    [current] = (await waitForThread()).requests;
    expect(current).toMatchObject({ version, cause: "drift", status: "pending", votes: [] });
  }
  await approve(current);
  await waitForThread();
  expect(await read(request)).toMatchObject({ status: "cancelled", reason: expect.stringMatching(/unstable/) });
  expect(effects).toEqual([]);
});

test("a changed display is not drift", async () => {
  const { request, approve, waitForThread, effects } = await startPendingRefund({
    display: () => ({ title: `At ${performance.now()}` }),
  });
  await approve(request);
  await waitForThread();
  expect(effects).toHaveLength(1);
});

test("the vote of an approver who lost the role does not count", async () => {
  const { request, approve, waitForThread, people, effects } = await startPendingRefund({}, () =>
    review({ quorum: 2 }),
  );
  await approve(request, "ana");
  people.ana.roles = [];
  await approve(request, "ben");
  expect((await waitForThread()).requests).toMatchObject([{ status: "pending", version: 1, votes: [{ by: "ben" }] }]);
  expect(effects).toEqual([]);
  await approve(request, "rita");
  await waitForThread();
  expect(effects).toHaveLength(1);
});

test("a raised quorum requires new votes, and a policy that changes to deny stops the call", async () => {
  const { request, approve, waitForThread, config, effects } = await startPendingRefund();
  config.policy = () => review({ quorum: 2 });
  await approve(request);
  const [revised] = (await waitForThread()).requests;
  expect(revised).toMatchObject({ status: "pending", ruling: { quorum: 2 } });
  await approve(revised, "ana");
  config.policy = () => denyRuling("Frozen");
  await approve(revised, "ben");
  expect((await waitForThread()).values.end).toMatchObject({ status: "denied", reason: "Frozen", deniedBy: "policy" });
  expect(effects).toEqual([]);
});

test("a recheck that throws is retried, and does not pass until it succeeds", async () => {
  let isDown = false;
  const { request, approve, until, effects } = await startPendingRefund({
    preview: () => (isDown ? Promise.reject(new Error("down")) : 1),
  });
  isDown = true;
  await approve(request);
  await until(request, { status: "approved", outcome: null, reason: expect.stringMatching(/recheck/) });
  expect(effects).toEqual([]);
  isDown = false;
  await until(request, { outcome: "succeeded" });
});

test("an approval expires while its recheck keeps failing", async () => {
  const { request, approve, until, config, effects } = await startPendingRefund({}, () =>
    review({ executeWithin: 300 }),
  );
  config.policy = () => Promise.reject(new Error("down"));
  await approve(request);
  await until(request, { status: "expired" });
  expect(effects).toEqual([]);
});

test("an allowed effect is in the audit log, with the policy as its decider", async () => {
  const { status, effects, get, events } = await startPendingRefund({}, () => allow());
  expect([status, effects.length]).toEqual(["done", 1]);
  const [request] = (await get("audit", "/v1/requests")).body.items;
  expect((await events(request))[1]).toMatchObject({ type: "approved", facts: { channel: "policy" } });
});

test("a policy that returns undefined selects the default review", async () => {
  const { request } = await startPendingRefund({ tier: "delete" }, () => {});
  expect(request.ruling).toMatchObject({ kind: "review", roles: ["reviewer"], quorum: 1, expiresIn: 24 * 3600_000 });
});

test.each([
  [() => false, /returned false/],
  [() => true, /returned true/],
  [() => Promise.reject(new Error("no table")), /no table/],
])(
  "a policy that returns an invalid ruling or throws fails the thread with the cause (%#)",
  async (policy, message) => {
    const { status, error, effects, config, post, id, waitForThread } = await startPendingRefund(
      { tier: "read" },
      policy,
    );
    expect([status, error.code, effects]).toEqual(["failed", "policy_failed", []]);
    expect(error.message).toMatch(message);
    config.policy = undefined;
    await post("bot", `/v1/threads/${id}/retry`);
    expect((await waitForThread()).status).toBe("done");
  },
);

test("a policy's invalid return value is reported even if the action has sensitive fields", async () => {
  expect((await startPendingRefund({ sensitive: ["cents"] }, () => false)).error.message).toMatch(/returned false/);
});

test("a recheck that rejects the arguments does not quote a sensitive one", async () => {
  let isClosed = false;
  const { request, approve, waitForThread, read } = await startPendingRefund({
    resolve: (args) => ({ ...args, account: "acct_secret" }),
    sensitive: ["account"],
    preview({ account }) {
      if (isClosed) throw new InvalidArguments(`${account} is closed`);
    },
  });
  isClosed = true;
  await approve(request);
  const outputs = [await waitForThread(), await read(request)];
  expect(outputs[1].status).toBe("cancelled");
  expect(JSON.stringify(outputs)).not.toContain("acct_secret");
});

test("the tier can depend on the arguments", async () => {
  const { status, run } = await startPendingRefund({ tier: ({ cents }) => (cents > 100 ? "modify" : "draft") });
  expect([status, (await run("call", { args: { cents: 101 } })).status]).toEqual(["done", "waiting"]);
});

test("a hook that mutates its arguments does not affect execution", async () => {
  const mutateArgs = (args) => void Object.assign(args, { cents: 999 });
  const { request, approve, waitForThread, effects } = await startPendingRefund(
    { preview: mutateArgs, display: mutateArgs },
    ({ args }) => mutateArgs(args),
  );
  await approve(request);
  await waitForThread();
  expect(effects).toEqual([{ cents: 100 }]);
});

test("mutating a returned request does not affect later rulings", async () => {
  const { request, run } = await startPendingRefund();
  request.deciders.roles.push("anyone");
  expect((await run("call", { args: { cents: 1 } })).request.deciders.roles).toEqual(["reviewer"]);
});

test("a validation error does not reveal to the thread a sensitive value that resolve added", async () => {
  const { error } = await startPendingRefund({
    resolve: (args) => ({ ...args, account: "acct_secret" }),
    sensitive: ["account"],
    preview: ({ account }) => Promise.reject(new InvalidArguments(`${account} is closed`)),
  });
  expect(error).toEqual({ code: "invalid_arguments", message: expect.not.stringContaining("acct_secret") });
});
