// Real processes on real Postgres, with default settings. Effects are counted by their receiver.
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { generateSchemaName, postgresUrl } from "../support/database.js";
import { startInbox } from "../support/smtp.js";
import { Clients } from "./clients.js";
import { CENTS } from "./constants.js";
import { DROP, kill } from "./crash-points.js";
import { startReplicaPool } from "./replica-pool.js";

// `expect.poll` cannot be shared by concurrent tests.
const waitUntil = (assert) => vi.waitFor(assert, { timeout: 45_000, interval: 200 });
let pool, clients, inbox, one, other;

beforeAll(async () => {
  inbox = await startInbox();
  pool = await startReplicaPool({ database: postgresUrl, schema: generateSchemaName(), smtp: inbox.url });
  clients = new Clients(pool);
  [one, other] = await pool.add(2);
});

afterAll(async () => {
  await Promise.all([pool.close(), inbox.close()]);
  expect(pool.crashes).toEqual([]);
});

/** A request that waits for a person. */
async function pending(action = "plain", via = one) {
  const id = crypto.randomUUID();
  await clients.start(id, "chain", [{ action, tag: id, cents: CENTS.reviewed }], { via, reportsFollowUp: true });
  return (await clients.waitForStatus(id, "waiting")).requests[0];
}

const getEffects = ({ id }) => pool.provider.effects.filter(({ requestId }) => requestId === id);
const read = ({ id }) => clients.get(`/v1/requests/${id}`);
const listEventTypes = async ({ id }) => (await clients.get(`/v1/requests/${id}/events`)).items.map(({ type }) => type);

/** Runs a race ten times, with the replicas changing sides. */
async function repeatRace(race) {
  for (let trial = 0; trial < 10; trial++) await race(await pending(), ...(trial % 2 ? [one, other] : [other, one]));
}

describe("reviewers who race", () => {
  test("one approval sent eight times at once is one vote and one effect, and the next node runs once", () =>
    repeatRace(async (request, ...both) => {
      const clicks = Array.from({ length: 8 }, (_, n) => clients.approve(request, "ana", both[n % 2]));
      expect((await Promise.all(clicks)).map(({ status }) => status)).toEqual(Array(8).fill(200));
      await clients.waitForStatus(request.threadId, "done");
      expect(getEffects(request)).toHaveLength(1);
      expect((await read(request)).votes).toHaveLength(1);
      expect(await listEventTypes(request)).toEqual(["proposed", "approved", "claimed", "finished"]);
      expect(pool.provider.followUps.filter((thread) => thread === request.threadId)).toHaveLength(1);
    }));

  test("approve against deny has one winner, and the loser is told who", () =>
    repeatRace(async (request, firstReplica, secondReplica) => {
      const [yes, no] = await Promise.all([
        clients.approve(request, "ana", firstReplica),
        clients.deny(request, "ben", secondReplica),
      ]);
      const approved = yes.status === 200;
      const [winner, loser] = approved ? [yes, no] : [no, yes];
      expect(winner.status).toBe(200);
      expect(loser).toMatchObject({ status: 409, body: { decidedBy: approved ? "ana" : "ben" } });
      await clients.waitForStatus(request.threadId, "done");
      expect(getEffects(request)).toHaveLength(approved ? 1 : 0);
    }));

  test("approve against edit runs only a version that was approved", () =>
    repeatRace(async (request, firstReplica, secondReplica) => {
      const [, edit] = await Promise.all([
        clients.approve(request, "ana", firstReplica),
        clients.edit(request, { cents: 600 }, "ben", secondReplica),
      ]);
      if (edit.status === 200) {
        expect((await clients.waitForStatus(request.threadId, "waiting")).requests).toMatchObject([
          { version: 2, votes: [] },
        ]);
        expect(getEffects(request)).toEqual([]);
        await clients.approve(edit.body);
      } else expect(edit.status).toBe(409);
      await clients.waitForStatus(request.threadId, "done");
      expect(getEffects(request)).toMatchObject([{ args: { cents: edit.status === 200 ? 600 : CENTS.reviewed } }]);
    }));

  test("an edit that lands while the claim is in flight stops the claim", async () => {
    const request = await pending();
    const edited = pool.crashPoints.set("before claim", () => clients.edit(request, { cents: 600 }, "ben", other));
    await clients.approve(request, "ana", one);
    expect(await edited).toBe(true);
    expect((await clients.waitForStatus(request.threadId, "waiting")).requests).toMatchObject([
      { version: 2, status: "pending" },
    ]);
    expect(getEffects(request)).toEqual([]);
  });
});

describe("kill -9", () => {
  let targetReplicas;
  beforeAll(async () => {
    targetReplicas = await pool.add(6);
  }, 120_000);

  /** The thread ends unaided, or asks a person and then ends. `ends` has the outcome and the number of effects. */
  async function expectOutcome(request, [outcome, effects]) {
    await waitUntil(async () => expect((await read(request)).outcome).toBe(outcome));
    if (outcome === "unknown") {
      expect((await clients.waitForStatus(request.threadId, "waiting")).requests).toMatchObject([{ id: request.id }]);
      await waitUntil(async () => expect((await clients.settle(await read(request))).status).toBe(200));
    }
    await clients.waitForStatus(request.threadId, "done");
    expect(getEffects(request)).toHaveLength(effects);
  }

  test.concurrent("while paused loses nothing", async () => {
    const targetReplica = targetReplicas.pop();
    const request = await pending("plain", targetReplica);
    await targetReplica.kill();
    await clients.approve(request, "ana", one);
    await expectOutcome(request, ["succeeded", 1]);
  });

  test.concurrent.for([
    ["after decision", ["succeeded", 1]],
    ["after claim", ["unknown", 0]],
    ["before end", ["succeeded", 1]],
  ])("%s", async ([point, ends]) => {
    const targetReplica = targetReplicas.pop();
    const request = await pending();
    const killed = pool.crashPoints.set(point, kill, { thread: request.threadId });
    expect((await clients.approve(request, "ana", targetReplica)).status).toBe(200);
    expect([await killed, targetReplica.url]).toEqual([true, undefined]);
    await expectOutcome(request, ends);
  });

  test.concurrent.for([
    ["before effect", { plain: ["unknown", 0], reconciled: ["failed", 0], keyed: ["succeeded", 1] }],
    ["after effect", { plain: ["unknown", 1], reconciled: ["succeeded", 1], keyed: ["succeeded", 1] }],
  ])("%s is settled by the provider, by a repeat, or by a person", async ([point, ends]) => {
    const targetReplica = targetReplicas.pop();
    const requests = await Promise.all(Object.keys(ends).map((action) => pending(action)));
    // Each call is held at the provider until all are there.
    const held = [];
    const hold = () =>
      new Promise((drop) => {
        if (held.push(drop) === requests.length) targetReplica.kill().then(() => held.map((each) => each(DROP)));
      });
    const crashPoints = requests.map(({ threadId }) => pool.crashPoints.set(point, hold, { thread: threadId }));
    await Promise.all(requests.map((request) => clients.approve(request, "ana", targetReplica)));
    expect(await Promise.all(crashPoints)).toEqual([true, true, true]);
    await Promise.all(requests.map((request) => expectOutcome(request, ends[request.action])));
  });
});

describe("a connection that breaks", () => {
  test("just as the thread should wake, for longer than a lease, only delays it", async () => {
    const request = await pending();
    const outage = () => {
      for (const { relay } of [one, other]) relay.disconnect(7000);
      return DROP;
    };
    const cut = pool.crashPoints.set("before claim", outage);
    await clients.approve(request, "ana", one);
    expect(await cut).toBe(true);
    await clients.waitForStatus(request.threadId, "done");
    expect(getEffects(request)).toHaveLength(1);
    expect((await read(request)).outcome).toBe("succeeded");
  });

  test("between the claim's commit and its reply neither loses the call nor doubles it", async () => {
    const request = await pending();
    const cut = pool.crashPoints.set("after claim", () => DROP);
    await clients.approve(request, "ana", one);
    expect(await cut).toBe(true);
    await clients.waitForStatus(request.threadId, "done");
    expect(getEffects(request)).toHaveLength(1);
    expect(await listEventTypes(request)).toEqual(["proposed", "approved", "claimed", "finished"]);
  });

  test("at the checkpoint after an email went out sends no second one, and the model gets the real result", async () => {
    await clients.start("mail", "mail", [], { input: { messages: [{ role: "user", content: "Write to Ana" }] } });
    const [request] = (await clients.waitForStatus("mail", "waiting")).requests;
    const cut = pool.crashPoints.set("before end", () => DROP);
    await clients.approve(request);
    expect(await cut).toBe(true);
    const { messages } = (await clients.waitForStatus("mail", "done")).values;
    expect(inbox.messages).toMatchObject([{ to: ["ana@example.com"], subject: "Hello" }]);
    expect(messages).toMatchObject([{}, { tool_calls: [{ name: "send_email" }] }, {}, { content: "done" }]);
    expect(messages[2].content).toContain(inbox.messages[0].parsed.messageId);
  });
});
