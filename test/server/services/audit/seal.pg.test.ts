import { expect, test } from "vitest";
import { terminateRequest } from "../../../../nodes/domain/approval.js";
import { verifyAuditLog } from "../../../../server/services/audit/verify.js";
import { openDatabase } from "../../../../server/store/open.js";
import { readRequest } from "../../../../server/store/requests.js";
import { follow, key, startDesk } from "./support.js";

test("an event whose transaction began first and committed last is still sealed and fed", async () => {
  const desk = await startDesk();
  const { id } = (await desk.run("desk", { args: { cents: 1 } })).request;
  const { request } = (await readRequest(desk.db, id))!;
  const early = await desk.db.transaction(async (tx) => {
    const cancelled = terminateRequest(request, "cancelled", "Late.", desk.parts.clock.now());
    await desk.parts.writer.write({ thread: request.threadId, requests: [cancelled] }, tx);
    await desk.cycle();
    await desk.seal();
    return follow(desk);
  });
  // The open transaction blocked no other event.
  expect(early.items).toHaveLength(5);
  await desk.seal();
  expect((await follow(desk, { cursor: early.cursor })).items).toMatchObject([{ requestId: id, type: "cancelled" }]);
});

test("replicas that seal concurrently, during calls and verification, produce one chain", async () => {
  const one = await startDesk();
  const two = await startDesk({ stored: one.stored });
  let busy = true;
  const meanwhile = async (step) => {
    while (busy) await step();
  };
  const check = async () => expect((await verifyAuditLog(one.db, key)).faults).toEqual([]);
  const work = async (desk) => {
    for (let round = 0; round < 6; round++) await desk.cycle();
  };
  const calls = Promise.all([one, two, one, two].map(work)).finally(() => {
    busy = false;
  });
  await Promise.all([calls, ...[one.seal, two.seal, check].map(meanwhile)]);
  await one.seal();
  expect(await verifyAuditLog(one.db, key)).toMatchObject({ faults: [], events: 96, unsealed: 0 });
  expect((await follow(two, { limit: 7 })).items).toHaveLength(96);
});

test("a service that stops seals all remaining events, also when that takes several seals", async () => {
  const { db, service, stored } = await startDesk();
  await db.query(`insert into {schema}.events (request_id, seq, body)
    select gen_random_uuid(), 1, '{}' from generate_series(1, 2001)`);
  await service.close();
  const after = await openDatabase(stored.database, stored.schema);
  const counted = after.query("select count(*)::integer from {schema}.sealed");
  expect(await counted.finally(after.close)).toEqual([{ count: 2001 }]);
});
