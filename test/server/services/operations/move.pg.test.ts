import { createService } from "countersign/server";
import { expect, onTestFinished, test } from "vitest";
import { verifyAuditLog } from "../../../../server/services/audit/verify.js";
import { moveDatabase } from "../../../../server/services/operations/move.js";
import { openDatabase } from "../../../../server/store/open.js";
import { createEmbeddedDatabase, postgresUrl } from "../../../support/database.js";
import { follow, key, startDesk } from "../audit/support.js";
import { listEventTypes } from "./support.js";

test("the embedded database moves to Postgres with its paused threads, keys, outbox and seals, and only once", async () => {
  const stored = createEmbeddedDatabase();
  const { schema } = stored;
  const down = [{ name: "pager", send: () => Promise.reject(new Error("down")) }];
  const before = await startDesk({ stored, notify: down });
  const args = { cents: 5, text: 'a "b" \\ (c), {d}\0\ud800 é 😀', long: "x".repeat(300_000) };
  await before.cycle();
  const { id, request } = await before.run("desk", { args });
  const { id: keyId } = await before.service.keys.create({ name: "bot", roles: ["agent"] });
  await before.seal();
  const { cursor } = await follow(before);
  await before.service.close();

  const [source, target] = [await openDatabase(stored.database, schema), await openDatabase(postgresUrl, schema)];
  onTestFinished(() => target.close());
  const rows = await moveDatabase(source, target);
  expect(rows).toMatchObject({ threads: 2, requests: 2, events: 6, api_keys: 1 });
  for (const table of Object.keys(rows).filter((name) => name !== "seal_head")) {
    const sql = `select * from {schema}.${table} whole order by whole::text collate "C"`;
    expect(await target.query(sql), table).toEqual(await source.query(sql));
  }
  await expect(moveDatabase(source, target)).rejects.toMatchObject({ code: "database_in_use" });
  await source.close();
  await expect(createService({ ...stored, log: "silent" })).rejects.toMatchObject({ code: "database_moved" });

  const told = [];
  const after = await startDesk({
    stored: { database: postgresUrl, schema },
    notify: [{ name: "pager", send: (notice) => told.push(notice) }],
  });
  await after.approve(request);
  expect((await after.service.wait(id)).status).toBe("done");
  expect(after.refund.effects).toEqual([args]);
  expect(await listEventTypes(after, request)).toEqual(["proposed", "approved", "claimed", "finished"]);
  expect(await after.service.keys.list()).toMatchObject([{ id: keyId }]);
  await expect.poll(() => told.length).toBeGreaterThan(0);
  await after.seal();
  expect(await verifyAuditLog(after.db, key)).toMatchObject({ faults: [], events: 9, unsealed: 0 });
  expect((await follow(after, { cursor })).items).toHaveLength(3);
}, 120_000);
