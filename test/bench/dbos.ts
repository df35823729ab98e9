// The cycle as a DBOS workflow: it publishes the call with `setEvent`, waits in `recv`, and has the effect in one step.
import { DBOS } from "@dbos-inc/dbos-sdk";
import { ARGS, createReceiver, schema } from "./contenders.js";
import { openPool } from "./measure.js";

export async function createDbosContender(url: string) {
  const db = openPool(url);
  const { effects, send } = createReceiver();
  const workflow = DBOS.registerWorkflow(
    async (args) => {
      await DBOS.setEvent("request", schema.parse(args));
      if (await DBOS.recv("decision", 3600)) return DBOS.runStep(async () => send(), { name: "send" });
    },
    { name: "cycle" },
  );
  DBOS.setConfig({
    name: "bench",
    systemDatabaseUrl: url,
    systemDatabasePool: db.pool,
    systemDatabaseSchemaName: db.schema,
    logLevel: "error",
  });
  await DBOS.launch();
  async function pause() {
    const handle = await DBOS.startWorkflow(workflow)(ARGS);
    await DBOS.getEvent(handle.workflowID, "request");
    return async () => {
      await DBOS.send(handle.workflowID, true, "decision");
      await handle.getResult();
    };
  }
  return { db, effects, pause, close: () => DBOS.shutdown().then(db.close) };
}
