import { expect, onTestFinished, test } from "vitest";
import { verifyAuditLog } from "../../../../server/services/audit/verify.js";
import { moveDatabase } from "../../../../server/services/operations/move.js";
import { openDatabase } from "../../../../server/store/open.js";
import { createEmbeddedDatabase, postgresUrl } from "../../../support/database.js";
import { failingGraph } from "../../../support/thread-graphs.js";
import { key, startDesk } from "./support.js";

test("a thread's operations move from the embedded database to Postgres, where their chain continues", async () => {
  const stored = createEmbeddedDatabase();
  const { schema } = stored;
  const graphs = { failing: failingGraph };
  const before = await startDesk({ stored, graphs });
  await before.run("failing", {}, { threadId: "order-7" });
  await before.run("failing", {}, { threadId: "order-7", as: before.people.stranger });
  await before.post("stranger", "/v1/threads/order-7/retry", { reason: "Before" });
  await before.service.close();

  const [source, target] = [await openDatabase(stored.database, schema), await openDatabase(postgresUrl, schema)];
  onTestFinished(() => target.close());
  await moveDatabase(source, target);
  await source.close();

  const after = await startDesk({ stored: { database: postgresUrl, schema }, graphs });
  await after.post("stranger", "/v1/threads/order-7/cancel", { reason: "After" });
  const { items } = (await after.get("stranger", "/v1/threads/order-7/events")).body;
  expect(items.map(({ content }) => content.reason)).toEqual(["Before", "After"]);
  await after.seal();
  expect(await verifyAuditLog(after.db, key)).toMatchObject({ faults: [], operations: 2, unsealed: 0 });
});
