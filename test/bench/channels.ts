// Drains 10,000 notifications over SMTP, each a message of its own, then reads 1,000 DKIM-signed replies.
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { defineAction, review } from "countersign";
import { simpleParser } from "mailparser";
import { SMTPServer } from "smtp-server";
import { z } from "zod";
import { readOutboxLag } from "../../server/store/outbox.js";
import { advanceClock } from "../../server/store/testing.js";
import { buildReply, postInboundEmail, resolver, SECRET, signMessage } from "../server/notifications/mailer.js";
import { createServiceWithParts } from "../support/parts.js";
import { ARGS, buildSingleNodeGraph, people } from "./contenders.js";
import { openPool, round, runConcurrently, withPostgres } from "./measure.js";

const REQUESTS = Number(process.env.BENCH_REQUESTS ?? 1000);
const REVIEWERS = 10;

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

/** Waits until `done()` reaches `total`, and notes the live heap at each quarter of the way. */
async function trackProgress(total: number, done: () => number) {
  const start = performance.now();
  const heap = [];
  for (const part of [0.25, 0.5, 0.75, 1]) {
    const limit = performance.now() + 300_000;
    while (done() < total * part) {
      if (performance.now() > limit) throw new Error(`It stopped at ${done()} of ${total}.`);
      await sleep(20);
    }
    collectGarbage();
    heap.push(Math.round(process.memoryUsage().heapUsed / 1e6));
  }
  const seconds = (performance.now() - start) / 1000;
  return { count: total, seconds: round(seconds), "a second": round(total / seconds), "heap, MB": heap.join(" → ") };
}

export default () =>
  withPostgres(async (url) => {
    const { pool, schema, close } = openPool(url);
    let [teams, effects, received] = [0, 0, 0];
    // It parses nothing and keeps only what a reply needs, so that time and heap show the service and not the receiver.
    const receivedHeaders = [];
    const smtp = new SMTPServer({
      ...{ disabledCommands: ["STARTTLS", "AUTH"], disableReverseLookup: true },
      onData(stream, { envelope }, done) {
        const [{ address }] = envelope.rcptTo;
        if (!address.startsWith("r0.")) stream.resume();
        else
          text(stream).then((raw) =>
            receivedHeaders.push({ from: address, head: Buffer.from(raw.split("\r\n\r\n", 1)[0]) }),
          );
        stream.on("end", () => {
          received++;
          done();
        });
      },
    });
    await once(smtp.listen(0, "127.0.0.1"), "listening");
    const action = defineAction({ name: "pay", tier: "send", schema: z.looseObject({}), execute: () => ++effects });
    const find = (id) => ({ id, roles: [], email: `${id}@example.com` });
    const service = await createServiceWithParts({
      ...{
        graphs: { main: buildSingleNodeGraph(action) },
        database: pool,
        schema,
        log: "warn",
        publicUrl: "https://example.com",
      },
      identity: { authenticate: () => undefined, find, members: () => [] },
      policy: ({ args }) =>
        review({ users: Array.from({ length: REVIEWERS }, (_, index) => `r${index}.${args.team}`) }),
      email: {
        smtp: `smtp://127.0.0.1:${smtp.server.address().port}`,
        from: "approvals@example.com",
        gather: "1h",
        replies: { webhookSecret: SECRET, resolver },
      },
    });
    const { db } = service.parts;
    await runConcurrently(REQUESTS, 16, () =>
      service.invoke("main", { args: { ...ARGS, team: teams++ } }, { as: people.bot }),
    );
    while ((await readOutboxLag(db)).queued !== REQUESTS * REVIEWERS) await sleep(100);

    // Autovacuum would do this within a minute, at a moment that differs from run to run.
    await pool.query(`analyze ${schema}.outbox`);
    await advanceClock(db, 3_600_000);
    const notices = await trackProgress(REQUESTS * REVIEWERS, () => received);

    const raws = [];
    for (const { from, head } of receivedHeaders) {
      const notice = { subject: (await simpleParser(head)).subject, text: "The notice", parsed: {} };
      raws.push(await signMessage(await buildReply(notice, "approve", { from })));
    }
    const ingestion = runConcurrently(REQUESTS, 16, (index) => postInboundEmail(service.app, raws[index]));
    const [replies] = await Promise.all([trackProgress(REQUESTS, () => effects), ingestion]);
    console.log("One run. The SMTP server shares the process. A reply counts when its effect has happened.");
    console.table({ notices, replies });
    await service.close();
    await Promise.all([new Promise((resolve) => smtp.close(resolve)), close()]);
  });
