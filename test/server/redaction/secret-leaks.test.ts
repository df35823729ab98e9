// Puts a secret in a thread, and searches for it in every output available to users who are not approvers.
import { text } from "node:stream/consumers";
import { deny, gatedTools, review } from "countersign";
import * as fc from "fast-check";
import { createAgent } from "langchain";
import { pino } from "pino";
import { expect, test } from "vitest";
import { z } from "zod";
import { exportAuditLog } from "../../../server/services/audit/export.js";
import { createScriptedModel, createUserInput } from "../../support/model.js";
import { createRecordingAction, startService } from "../../support/service.js";

const SEED = 20_270_108;
const ENDINGS = ["policy", "deny", "succeed", "throw"];
const scenarios = (
  await fc.sample(
    fc.record({
      secret: fc.stringMatching(/^[G-Z]{5}[0-9]{5}$/),
      isSiblingFirst: fc.boolean(),
      isEdited: fc.boolean(),
    }),
    { seed: SEED, numRuns: 8 },
  )
).map((scenario, index) => ({ ...scenario, ending: ENDINGS[index % 4], isSentByUser: index < 4 }));

const quoteArgs = (args) => `Quoted ${JSON.stringify(args)}`;

function createGraph({ secret, ending, isSentByUser, isSiblingFirst }) {
  const quotingHooks = { preview: quoteArgs, display: (args) => ({ title: quoteArgs(args) }) };
  const pay = createRecordingAction({
    ...quotingHooks,
    schema: z.object({ cents: z.int(), cards: z.array(z.object({ pin: z.string().optional() })) }),
    sensitive: ["cards.pin"],
    resolve: (args) => (isSentByUser || args.cents === 2 ? args : { ...args, cards: [{ pin: secret }] }),
    execute: (args) => (ending === "throw" ? Promise.reject(new Error(quoteArgs(args))) : { id: quoteArgs(args) }),
  });
  const lookup = createRecordingAction({ ...quotingHooks, name: "lookup", tier: "read", execute: quoteArgs });
  const payCall = [{ name: "refund", args: { cents: 1, cards: [isSentByUser ? { pin: secret } : {}] } }];
  const lookupCall = [{ name: "lookup", args: { cents: 1, query: isSentByUser ? secret.toLowerCase() : "card" } }];
  const model = createScriptedModel(isSiblingFirst ? [lookupCall, payCall] : [payCall, lookupCall]);
  return createAgent({ model, tools: gatedTools([pay, lookup]) });
}

test.each(scenarios)("$secret: $ending, sent by the user: $isSentByUser, edited: $isEdited", async (scenario) => {
  const { secret, ending, isSentByUser, isEdited } = scenario;
  const [logLines, notifications, chunks] = [[], [], []];
  const policy = ({ action, args }) => {
    if (action === "lookup") return undefined;
    return ending === "policy" ? deny(quoteArgs(args)) : review({ reason: quoteArgs(args) });
  };
  const kit = await startService({
    graphs: { agent: createGraph(scenario) },
    policy,
    mayInspect: (user) => user.id === "audit",
    log: pino({ level: "trace" }, { write: (line) => logLines.push(line) }),
    notify: [{ name: "recorder", send: (payload) => void notifications.push(payload) }],
  });
  const { service, people, get, post } = kit;
  const input = createUserInput(isSentByUser ? `My pin is ${secret}` : "Pay");
  const streamMode = ["values", "updates", "messages", "debug"];
  const stream = service.stream("agent", input, { as: people.bot, streamMode, subgraphs: true });
  for await (const chunk of stream) chunks.push(chunk);
  const { threadId } = stream;

  let [request] = (await get("ana", "/v1/requests?status=pending")).body.items;
  if (ending !== "policy") {
    expect(request.args.cards).toEqual([{ pin: secret }]);
    const path = `/v1/requests/${request.id}`;
    const reasonAndNote = { reason: `About ${secret}`, note: secret };
    const edit = { version: 1, args: { cents: 2, cards: [{}] }, note: secret };
    if (isEdited) request = (await post("ana", `${path}/versions`, edit)).body;
    await (ending === "deny" ? kit.deny : kit.approve)(request, "ana", reasonAndNote);
    await service.wait(threadId);
    if (ending === "throw") await post("ana", `${path}/resolution`, { outcome: "partial", note: secret });
  }
  expect((await service.wait(threadId)).status).toBe("done");
  await expect.poll(() => notifications.map(({ type }) => type).join()).toMatch(/denied|finished/);

  const requestIds = (await get("audit", "/v1/requests")).body.items.map(({ id }) => id);
  expect(requestIds).toHaveLength(2);
  const { paths } = (await get("admin", "/openapi.json")).body;
  const urls = Object.keys(paths)
    .filter((path) => paths[path].get)
    .flatMap((path) => (path.includes("/threads/") ? [threadId] : requestIds).map((id) => path.replace(/{\w+}/g, id)));
  expect(urls).toContain(`/v1/threads/${threadId}/stream`);

  const outputs = { logLines, notifications, ...(!isSentByUser && { chunks }) };
  for (const userId of ["bot", "otherBot", "fay", "audit", "admin", "stranger"]) {
    for (const url of new Set(urls)) {
      // A starter reads back the state that they supplied.
      if (isSentByUser && userId === "bot" && url.includes(`/threads/${threadId}`)) continue;
      const response = await service.app.request(url, { headers: { authorization: `Bearer ${userId}` } });
      expect(response.status, url).toBeLessThan(500);
      outputs[`${userId} ${url}`] = await response.text();
    }
    const search = await get(userId, `/v1/requests?q=${secret}&limit=1`);
    expect(search.body).toEqual({ items: [], cursor: null });
  }
  for (const format of ["jsonl", "csv"]) outputs[format] = await text(exportAuditLog(service.parts.db, { format }));
  const leaks = Object.keys(outputs).filter((name) => JSON.stringify(outputs[name]).toUpperCase().includes(secret));
  expect(leaks).toEqual([]);
});
