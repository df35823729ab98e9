// A checker that cannot fail proves nothing. Each case is clean with the safeguard, and caught without it.
import { Annotation, Command, interrupt, START, StateGraph } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { generateSchemaName, postgresUrl } from "../support/database.js";
import { checkGuarantees, readLedger } from "./checker.js";
import { Clients } from "./clients.js";
import { withConnection } from "./connection.js";
import { CENTS } from "./constants.js";
import { startReplicaPool } from "./replica-pool.js";
import { collectEvidence } from "./run.js";
import { removeSafeguard } from "./sabotage.js";
import { send } from "./send.js";

const schema = generateSchemaName();
let pool, clients, one, other;

beforeAll(async () => {
  pool = await startReplicaPool({ database: postgresUrl, schema });
  clients = new Clients(pool);
  [one, other] = await pool.add(2);
});
afterAll(() => pool.close());

const findings = async () =>
  checkGuarantees(collectEvidence(pool, clients, await withConnection(postgresUrl, (db) => readLedger(db, schema))));

async function compareWithoutSafeguard(safeguard, scenario) {
  const before = await findings();
  await scenario(`with-${safeguard}`);
  expect(await findings()).toEqual(before);
  await withConnection(postgresUrl, (db) => removeSafeguard(db, schema, safeguard));
  await scenario(`without-${safeguard}`);
  return findings();
}

test("it catches our own code without the claim's condition", async () => {
  const violations = await compareWithoutSafeguard("claim", async (id) => {
    await clients.start(id, "chain", [{ action: "plain", tag: id, cents: CENTS.reviewed }]);
    const [request] = (await clients.waitForStatus(id, "waiting")).requests;
    const cancelled = pool.crashPoints.set("before claim", () => clients.cancel(request, other));
    await clients.approve(request, "ana", one);
    expect(await cancelled).toBe(true);
    await clients.waitForStatus(id, "done");
  });
  expect(violations).toContainEqual(expect.objectContaining({ kind: "not approved as shown", about: "without-claim" }));
  expect(violations).toContainEqual(expect.objectContaining({ kind: "decision lost" }));
});

test("it catches our own code without the fence", async () => {
  const violations = await compareWithoutSafeguard("fence", async (id) => {
    let landed;
    // The stopped replica's write reaches Postgres only when the other has finished the thread.
    const stopped = pool.crashPoints.set("before pause", async ({ replica }) => {
      await replica.freeze(() => clients.waitForStatus(id, "done"));
      landed = pool.crashPoints.set("after pause", () => {});
    });
    await clients.start(id, "chain", [{ action: "plain", tag: id, cents: CENTS.allowed }]);
    expect([await stopped, await landed]).toEqual([true, true]);
    await clients.waitForStatus(id, "done");
  });
  expect(violations).toContainEqual(expect.objectContaining({ kind: "second effect", about: "without-fence" }));
}, 120_000);

test("it catches the stock recipe", async () => {
  const checkpointer = PostgresSaver.fromConnString(postgresUrl, { schema: generateSchemaName() });
  onTestFinished(() => checkpointer.end());
  await checkpointer.setup();
  const graph = new StateGraph(Annotation.Root({ args: Annotation, approved: Annotation }))
    .addNode("gate", ({ args }) => ({ approved: interrupt(args) }))
    .addNode("execute", async ({ args, approved }) => {
      const call = { args, requestId: args.tag, key: `${args.tag}-v1` };
      if (approved) await send(`${pool.provider.url}/act`, { body: call });
      return {};
    })
    .addEdge(START, "gate")
    .addEdge("gate", "execute")
    .compile({ checkpointer });

  async function listViolations(clicks: number) {
    const tag = `stock-${clicks}`;
    const args = { tag, cents: CENTS.reviewed };
    const config = { configurable: { thread_id: tag }, durability: "sync" };
    await graph.invoke({ args }, config);
    await Promise.all(Array.from({ length: clicks }, () => graph.invoke(new Command({ resume: true }), config)));
    const clientLog = [{ operation: "approve", as: "ana", request: tag, version: 1, shown: { args }, status: 200 }];
    const effects = pool.provider.effects.filter(({ requestId }) => requestId === tag);
    const violations = checkGuarantees({
      clientLog,
      effects,
      threads: [],
      crashes: [],
      record: { threads: [], requests: [] },
    });
    // It has no audit log, so those findings are ignored.
    return violations
      .map(({ kind }) => kind)
      .filter((kind) => kind !== "missing from audit log" && kind !== "decision lost");
  }
  expect(await listViolations(1)).toEqual([]);
  expect(await listViolations(8)).toEqual(["second effect"]);
});
