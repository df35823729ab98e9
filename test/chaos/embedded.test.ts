import { join } from "node:path";
import { PGlite } from "@electric-sql/pglite";
import { expect, onTestFinished, test } from "vitest";
import { createEmbeddedDatabase } from "../support/database.js";
import { checkGuarantees, readLedger } from "./checker.js";
import { kill } from "./crash-points.js";
import { startReplicaPool } from "./replica-pool.js";
import { collectEvidence, runUnderLoad } from "./run.js";

test("a service on the embedded database keeps every guarantee through kill -9 under load", async () => {
  const { database, schema } = createEmbeddedDatabase();
  const pool = await startReplicaPool({ database, schema });
  onTestFinished(() => pool.close());
  const [replica] = await pool.add(1);
  const { effects } = pool.provider;

  const killFaults = [
    () => pool.crashPoints.set("after effect", kill),
    () => replica.kill(),
    () => pool.crashPoints.set("before effect", kill),
  ];
  const clients = await runUnderLoad(pool, { seed: 1, threads: 16 }, async () => {
    for (const injectKill of killFaults) {
      const before = effects.length;
      await expect.poll(() => effects.length, { timeout: 60_000 }).toBeGreaterThan(before + 15);
      await injectKill();
      expect(replica.url).toBeUndefined();
      await replica.start();
    }
  });

  // The record is read as this last kill leaves it.
  await replica.kill();
  const db = await PGlite.create(join(database.embedded, "postgres"));
  const record = await readLedger(db, schema).finally(() => db.close());
  expect(checkGuarantees(collectEvidence(pool, clients, record))).toEqual([]);
  expect(record.requests.some(({ events }) => events.some(({ type }) => type === "unknown"))).toBe(true);
}, 300_000);
