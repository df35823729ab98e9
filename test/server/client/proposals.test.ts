import { InvalidArguments } from "countersign";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { decodeRequest } from "../../../server/store/codecs/request.js";
import { decodeThread } from "../../../server/store/codecs/thread.js";
import { deleteExpiredProposals } from "../../../server/store/proposals.js";
import { advanceClock } from "../../../server/store/testing.js";
import { postgresUrl } from "../../support/database.js";
import { createUserDirectory } from "../../support/people.js";
import { startHttp } from "../../support/providers/http.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

let held = Promise.resolve();
const refund = createRecordingAction({
  description: "Refund an order",
  async preview({ cents }) {
    await held;
    if (cents === 13) throw new InvalidArguments("There is no such order");
    if (cents === 14) throw new Error("The shop is down");
  },
});
let today = 1;
const book = createRecordingAction({ name: "book", schema: z.object({ day: z.int().refine((day) => day >= today) }) });
const wire = createRecordingAction({
  ...{ name: "wire", sensitive: ["iban"], schema: z.object({ iban: z.string() }) },
  execute: ({ iban }) => `Sent to ${iban}`,
});
const lookup = createRecordingAction({ name: "lookup", tier: "read", execute: () => "Found" });

const { people, identity } = createUserDirectory();
let [harness, other, receiver] = [];
let callers = 0;
/** A new agent, so that no test consumes another's rate limit. */
function agent(limits?) {
  const id = `bot${++callers}`;
  people[id] = { id, roles: ["agent"], limits };
  return id;
}
const call = (cents = 100, overrides = {}) => ({ action: "refund", args: { cents }, ...overrides });
const propose = (as, body = call(), key?, replica = harness) =>
  replica.post(as, "/v1/requests", body, key === undefined ? {} : { "idempotency-key": key });
const statuses = (answers) => answers.map(({ status }) => status).sort();
const sendToBothReplicas = (count, send) =>
  Promise.all(Array.from({ length: count }, (_, i) => send(i % 2 ? harness : other, i)));

async function advanceTime(ms) {
  const { db, clock } = harness.service.parts;
  await advanceClock(db, ms);
  for (const item of [clock, other.service.parts.clock]) await item.sync(db);
}

beforeAll(async () => {
  receiver = await startHttp(() => ({ status: receiver.requests.length === 2 ? 200 : 409 }));
  const options = {
    keep: true,
    identity,
    graphs: { desk: createSingleCallGraph(refund) },
    actions: [refund, wire, lookup, book],
    proposals: { callbackOrigins: [receiver.url] },
  };
  harness = await startService(options);
  other = postgresUrl ? await startService({ ...options, stored: harness.stored }) : harness;
});
afterAll(() => Promise.all([harness.service.close(), other.service.close(), receiver.close()]));

test("a proposal carries its context to the reviewer, and its arguments exactly to the action", async () => {
  const args = '{"cents":7,"odd":{"lc":1,"type":"constructor","__proto__":"\\u0000"}}';
  const context = { request: "Refund me", records: [{ title: "Order", value: { id: 7 } }] };
  const sent = `{"action":"refund","args":${args},"context":${JSON.stringify(context)}}`;
  const { status, body } = await propose("bot", sent);
  expect([status, body.status, (await harness.read(body, "ana")).context]).toEqual([201, "pending", context]);
  const waiting = harness.get("bot", `/v1/requests/${body.id}/answer?wait=30`);
  await other.approve(body, "ana", { reason: "This once." });
  expect((await waiting).body).toMatchObject({ ended: true, outcome: "succeeded", reason: "This once." });
  expect(JSON.stringify(refund.effects.at(-1))).toBe(args);
});

test("with `wait`, the POST blocks until the request ends", async () => {
  const as = agent();
  const proposed = harness.post(as, "/v1/requests?wait=30", call());
  const own = async () => (await harness.get(as, "/v1/requests")).body.items;
  await expect.poll(own).toHaveLength(1);
  await harness.approve((await own())[0]);
  expect((await proposed).body.outcome).toBe("succeeded");
});

test("an answer is for its requester, and holds nothing sensitive", async () => {
  const { body } = await propose("bot", { action: "wire", args: { iban: "DE89" } });
  await harness.approve(body);
  const path = `/v1/requests/${body.id}/answer?wait=30`;
  const answer = (await harness.get("bot", path)).body;
  expect(answer).toMatchObject({ outcome: "succeeded", withheld: true });
  expect(JSON.stringify(answer)).not.toContain("DE89");
  expect([(await harness.get("ana", path)).status, (await harness.get("otherBot", path)).status]).toEqual([403, 404]);
});

test.for([
  ["ana", call(), 403, "forbidden"],
  ["bot", { action: "Refund", args: {} }, 400, "unknown_action"],
  ["bot", call("ten"), 400, "invalid_arguments"],
  ["bot", call(13), 400, "invalid_arguments"],
  ["bot", call(1, { status: "approved" }), 400, "invalid_request"],
  ["bot", call(1, { callback: "http://127.0.0.1:1/unlisted" }), 400, "callback_refused"],
])("%s proposing %j is refused", async ([as, body, status, code]) => {
  expect(await propose(as, body)).toMatchObject({ status, body: { code } });
});

test.for([
  [13, 400, "invalid_arguments", "There is no such order."],
  [14, 502, "prepare_failed", "The preview failed for refund: The shop is down."],
])(
  "a call that its preview refuses (%i) is over, and leaves nothing to retry",
  async ([cents, status, code, detail]) => {
    const as = agent();
    for (const replica of [harness, other]) {
      const body = { code, detail, remedy: expect.stringMatching(/\w/) };
      expect(await propose(as, call(cents), "k", replica)).toMatchObject({ status, body });
    }
    expect((await harness.get(as, "/v1/threads")).body.items).toMatchObject([
      { status: "done", can: { retry: false } },
    ]);
  },
);

describe("Idempotency-Key", () => {
  test("returns the same request though the call would now be refused", async () => {
    const [as, booking] = [agent(), { action: "book", args: { day: 1 } }];
    const { id } = (await propose(as, booking, "k")).body;
    today = 2;
    expect((await propose(as, booking, "k")).body.id).toBe(id);
    expect(statuses([await propose(as, booking, "new"), await propose(agent(), booking, "k")])).toEqual([400, 400]);
  });

  test("returns the same request again, quoted or bare, in any order of fields, and after it has run", async () => {
    const as = agent();
    const first = await propose(as, { action: "refund", args: { cents: 31, memo: "a" } }, "k");
    await harness.approve(first.body);
    await harness.until(first.body, { outcome: "succeeded" });
    const again = await propose(as, { args: { memo: "a", cents: 31 }, action: "refund" }, '"k"', other);
    expect(again).toMatchObject({ status: 201, body: { id: first.body.id, outcome: "succeeded" } });
    expect((await propose(as, call(32), "k")).status).toBe(422);
    expect((await propose(agent(), call(32), "k")).status).toBe(201);
  });

  test("is 409 while the first is running, on any replica", async () => {
    const as = agent();
    let release;
    held = new Promise((resolve) => {
      release = resolve;
    });
    const early = [];
    const all = sendToBothReplicas(8, async (replica) => {
      const answer = await propose(as, call(), "k", replica);
      early.push(answer);
      return answer;
    });
    await expect.poll(() => early).toHaveLength(7);
    release();
    expect(statuses(await all)).toEqual([201, ...Array(7).fill(409)]);
    expect(early[0].headers.get("retry-after")).toBe("1");
    expect((await harness.get(as, "/v1/requests")).body.items).toHaveLength(1);
  });

  test("survives a replica that crashed between storing the key and creating the thread", async () => {
    const as = agent();
    const { writer } = harness.service.parts;
    const write = writer.write.bind(writer);
    writer.write = (item, tx) => (item.create ? Promise.reject(new Error("Killed")) : write(item, tx));
    const lost = await propose(as, call(), "k").finally(() => delete writer.write);
    expect(lost.status).toBe(500);
    await expect.poll(async () => (await propose(as, call(), "k", other)).status).toBe(201);
    expect((await harness.get(as, "/v1/requests")).body.items).toHaveLength(1);
  });

  test.for(["", "x".repeat(257)])("is refused by name when it is empty or too long", async (key) => {
    expect((await propose("bot", call(), key)).body.detail).toMatch(/^Idempotency-Key/);
  });
});

describe("a key's limits", () => {
  test("narrow the actions that it is shown and may propose", async () => {
    const as = agent({ actions: ["refund"] });
    expect((await harness.get(as, "/v1/actions")).body.items).toMatchObject([
      { name: "refund", description: "Refund an order", tier: "purchase", schema: { required: ["cents"] } },
    ]);
    const { status, body } = await propose(as, { action: "lookup", args: { cents: 1 } });
    expect([status, body.remedy]).toEqual([403, "Use one of: refund."]);
  });

  test("cannot be bypassed by starting a graph, or by forking a proposal", async () => {
    const started = await harness.post(agent({ actions: ["lookup"] }), "/v1/threads", { graph: "desk", input: call() });
    const as = agent({ maxPending: 1 });
    const forked = await harness.post(as, `/v1/threads/${(await propose(as)).body.threadId}/fork`);
    expect([started.status, forked.status]).toEqual([403, 403]);
  });

  test("cap what is pending exactly, across replicas, and cancelling frees capacity", async () => {
    const as = agent({ maxPending: 3 });
    const answers = await sendToBothReplicas(12, (replica, i) => propose(as, call(), `k${i}`, replica));
    expect(statuses(answers)).toEqual([...Array(3).fill(201), ...Array(9).fill(429)]);
    const index = answers.findIndex(({ status }) => status === 201);
    expect((await propose(as, call(), `k${index}`)).body.id).toBe(answers[index].body.id);
    await harness.post(as, `/v1/requests/${answers[index].body.id}/cancel`);
    expect(statuses([await propose(as), await propose(as)])).toEqual([201, 429]);
  });

  test("are 100 pending for an API key that is given none", async () => {
    const own = await startService({ identity: undefined, actions: [refund] });
    const { secret } = await own.service.keys.create({ name: "bot", roles: ["agent"] });
    const answers = await Promise.all(Array.from({ length: 101 }, () => propose(secret, call(), undefined, own)));
    expect(statuses(answers)).toEqual([...Array(100).fill(201), 429]);
  });

  test("do not count calls that have ended", async () => {
    const as = agent({ maxPending: 1 });
    expect((await propose(as, call(13))).status).toBe(400);
    for (const cents of [1, 2, 3]) {
      expect((await propose(as, { action: "lookup", args: { cents } })).body.result).toBe("Found");
    }
  });

  test("enforce the rate limit across replicas, with Retry-After", async () => {
    const as = agent({ perMinute: 2 });
    const answers = await sendToBothReplicas(6, (replica) => propose(as, call(), undefined, replica));
    expect(statuses(answers)).toEqual([201, 201, 429, 429, 429, 429]);
    const { headers, body } = answers.find(({ status }) => status === 429);
    expect(body.code).toBe("rate_limited");
    await advanceTime(Number(headers.get("retry-after")) * 1000);
    expect((await propose(as)).status).toBe(201);
  });
});

test("a callback is sent when the request ends, is retried until accepted, and contains only the id", async () => {
  const { body } = await propose("bot", call(5, { callback: `${receiver.url}/bell?n=1` }));
  await harness.deny((await propose("bot")).body);
  expect(receiver.requests).toEqual([]);
  await harness.deny(body);
  const listCallbacks = () => receiver.requests.map((item) => [item.url.href, JSON.parse(item.body)]);
  await expect.poll(listCallbacks).toEqual(Array(2).fill([`${receiver.url}/bell?n=1`, { id: body.id }]));
});

test("a callback that gets 409 for ten minutes is skipped, not failed", async () => {
  const { body } = await propose("bot", call(5, { callback: `${receiver.url}/gone` }));
  await harness.deny(body);
  await expect.poll(() => receiver.requests.at(-1).url.pathname).toBe("/gone");
  await advanceTime(11 * 60_000);
  const listNotifications = async () => (await harness.get("audit", `/v1/requests/${body.id}/notices`)).body.items;
  await expect.poll(listNotifications).toMatchObject([{ channel: "callback", status: "skipped" }]);
});

test("only a format 1 proposal derives hasCallback from the prefix of its thread id", async () => {
  const { id } = (await propose(agent())).body;
  const [{ row }] = await harness.service.parts.db.query("select {schema}.read_request($1) as row", [id]);
  const request = { ...row.request, threadId: "callback-1" };
  const format1State = JSON.stringify({ ...JSON.parse(request.state), requesterPerson: undefined });
  expect(decodeRequest({ ...request, state: format1State }).hasCallback).toBe(true);
  expect(decodeRequest(request).hasCallback).toBeUndefined();
  expect(decodeThread({ ...row.thread, id: "callback-1" }).state.hasCallback).toBe(true);
  expect(decodeThread({ ...row.thread, id: "callback-1", graph: "desk" }).state.hasCallback).toBeUndefined();
});

test("an idempotency key expires after 30 days", async () => {
  const as = agent();
  const { id } = (await propose(as, call(), "k")).body;
  const { db } = harness.service.parts;
  const day = 24 * 3_600_000;
  await advanceTime(29 * day);
  await deleteExpiredProposals(db);
  expect((await propose(as, call(), "k")).body.id).toBe(id);
  await advanceTime(2 * day);
  await expect
    .poll(() => deleteExpiredProposals(db).then(async () => (await propose(as, call(), "k")).body.id))
    .not.toBe(id);
});
