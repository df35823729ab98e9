import { once } from "node:events";
import { rmSync } from "node:fs";
import { createClient } from "countersign/client";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { bundleReplica } from "../../chaos/bundle.js";
import { startProgram } from "../../support/cli.js";
import { createTestDatabase } from "../../support/database.js";
import { startService } from "../../support/service.js";
import { createCounterGraph } from "./graphs.js";

const listIndexes = (count) => Array.from({ length: count }, (_, index) => index);

test("after kill -9 of the replica that streams, the client continues on another and is told of the restart", async () => {
  const bundle = await bundleReplica("test/server/streams/replica.ts");
  onTestFinished(() => rmSync(bundle.directory, { recursive: true }));
  const stored = createTestDatabase();
  const { child } = startProgram(process.execPath, [bundle.program, JSON.stringify(stored)]);
  const crashingUrl = (await once(child.stdout, "data"))[0].trim();
  const survivor = await startService({ stored, graphs: { counter: createCounterGraph() } });
  // Routes like a load balancer.
  const fetchFromLiveReplica = (url, init) =>
    child.killed ? survivor.service.app.request(url, init) : fetch(url, init);
  const { threads } = createClient({ url: crashingUrl, key: "bot", fetch: fetchFromLiveReplica });

  async function crashReplica() {
    child.kill("SIGKILL");
    await once(child, "exit");
    const client = new pg.Client(stored.database);
    await client.connect();
    // Expires the lease, to save six seconds.
    await client.query(`update ${stored.schema}.threads set due_at = now() where status = 'running'`);
    await client.end();
  }

  const { id } = await threads.start({ graph: "counter", input: { count: 30 }, stream: { modes: ["custom"] } });
  const events = [];
  for await (const event of threads.joinStream(id, { streamMode: "custom", lastEventId: "-1" })) {
    events.push(event);
    if (event.data?.index === 19 && !child.killed) await crashReplica();
  }
  expect(events.map(({ type, data, status }) => data?.index ?? status ?? type)).toEqual([
    ...["open", "start", ...listIndexes(20)],
    ...["restart", ...listIndexes(30), "success"],
  ]);
  expect(events.find(({ type }) => type === "restart").attempt).toBe(2);
  expect(new Set(events.map((event) => event.id)).size).toBe(events.length);
  expect(await threads.runs(id)).toMatchObject([{ status: "success" }]);
});
