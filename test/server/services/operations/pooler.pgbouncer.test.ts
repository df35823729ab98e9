import { spawn } from "node:child_process";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { verifyAuditLog } from "../../../../server/services/audit/verify.js";
import { readOrigin } from "../../../../server/store/origin.js";
import { findFreePort, getUnprivilegedUser } from "../../../support/cluster.js";
import { createTempDirectory, generateSchemaName, postgresUrl } from "../../../support/database.js";
import { findProgram } from "../../../support/programs.js";
import { key, startDesk } from "../audit/support.js";

/** Few server connections, each reset after every transaction, so that any use of session state fails. */
async function startPooler() {
  const { host, port, user, password, database } = new pg.Client(postgresUrl);
  const [folder, listen] = [createTempDirectory(), await findFreePort()];
  chmodSync(folder, 0o755);
  const settings = [
    "[databases]",
    `pooled = host=${host} port=${port} dbname=${database} user=${user} ${password ? `password=${password}` : ""}`,
    "[pgbouncer]",
    ...["listen_addr = 127.0.0.1", `listen_port = ${listen}`, "unix_socket_dir =", "auth_type = any"],
    ...["pool_mode = transaction", "default_pool_size = 2", "server_round_robin = 1", "server_reset_query_always = 1"],
  ];
  writeFileSync(join(folder, "pgbouncer.ini"), settings.join("\n"));
  const pooler = spawn(findProgram("pgbouncer")!, [join(folder, "pgbouncer.ini")], {
    ...getUnprivilegedUser(),
    stdio: "ignore",
  });
  onTestFinished(() => void pooler.kill("SIGKILL"));
  const url = `postgres://anyone@127.0.0.1:${listen}/pooled`;
  const connect = async () => {
    const client = new pg.Client(url);
    await client.connect();
    await client.end();
  };
  await expect.poll(connect).toBeUndefined();
  return url;
}

test("two replicas migrate, decide, fork, seal and erase behind PgBouncer in transaction mode", async () => {
  const stored = { database: await startPooler(), schema: generateSchemaName() };
  const [one, two] = await Promise.all([startDesk({ stored }), startDesk({ stored })]);
  const threads = await Promise.all(
    Array.from({ length: 20 }, async (_, index) => {
      const { id, request } = await one.run("desk", { args: { cents: index + 1 } }, { subject: "customer" });
      const responses = await Promise.all([one.approve(request), two.approve(request)]);
      expect(responses.map(({ status }) => status)).toEqual([200, 200]);
      // NOTIFY does not pass through the pooler, so the other replica detects the change by polling.
      for (const { service } of [one, two]) expect((await service.wait(id)).status).toBe("done");
      return id;
    }),
  );
  const paid = [...one.refund.effects, ...two.refund.effects].map(({ cents }) => cents);
  expect(paid.sort((a, b) => a - b)).toEqual(threads.map((_, index) => index + 1));

  const fork = (await two.post("bot", `/v1/threads/${threads[0]}/fork`)).body;
  expect((await one.service.wait(fork.id)).status).toBe("waiting");
  expect((await two.post("admin", "/v1/erasures", { subject: "customer" })).body).toMatchObject({ threads: 20 });
  await one.seal();
  expect(await verifyAuditLog(two.db, key)).toMatchObject({ faults: [], requests: 21, unsealed: 0 });
  expect((await readOrigin(one.db)).restoredAt).toBeNull();
  expect(
    await (await two.service.app.request("/metrics", { headers: { authorization: "Bearer audit" } })).text(),
  ).toContain("countersign_replicas 2");
});

test("a stream follows another replica's run behind PgBouncer", async () => {
  const stored = { database: await startPooler(), schema: generateSchemaName() };
  const [one, two] = await Promise.all([startDesk({ stored }), startDesk({ stored })]);
  const { id, request } = await one.run("desk", { args: { cents: 1 } });
  const stream = two.service.joinStream(id, { as: two.people.bot, streamMode: "values" });
  await stream.ready;
  const chunks = Array.fromAsync(stream);
  await one.approve(request);
  expect((await chunks).at(-1)).toMatchObject({ end: { status: "approved", outcome: "succeeded" } });
});
