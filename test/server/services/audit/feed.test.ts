import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { computeEventHash } from "../../../../nodes/domain/request.js";
import { exportAuditLog } from "../../../../server/services/audit/export.js";
import { follow, startDesk } from "./support.js";

test("the feed gives each event once, in order, at any page size, and only to its tenant's auditors", async () => {
  const desk = await startDesk();
  const first = await desk.cycle({ card: "private-4242" }, { subject: "private-customer" });
  await desk.seal();
  await desk.run("desk", { args: { cents: 1 } }, { as: desk.people.stranger });
  const second = await desk.cycle();
  await desk.seal();

  const expected = [first, second].flatMap(({ id }) => [1, 2, 3, 4].map((seq) => `${id}.${seq}`));
  for (const limit of [1, 3, 4, 1000]) {
    const { items } = await follow(desk, { limit });
    expect(items.map(({ id }) => id).sort()).toEqual(expected);
    expect(items.filter(({ requestId }) => requestId === second.id).map(({ seq }) => seq)).toEqual([1, 2, 3, 4]);
    expect(JSON.stringify(items)).not.toMatch(/private|Looks right/);
  }
  expect((await follow(desk, { as: "stranger" })).items).toMatchObject([{ tenant: "elsewhere", type: "proposed" }]);

  const { cursor } = await follow(desk);
  expect((await follow(desk, { cursor })).items).toEqual([]);
  await desk.cycle();
  await desk.seal();
  expect((await follow(desk, { cursor })).items).toHaveLength(4);

  for (const as of ["ana", "bot"]) expect((await desk.get(as, "/v1/audit/feed")).status).toBe(403);
  expect((await desk.get("audit", "/v1/audit/feed?cursor=7")).body.code).toBe("invalid_cursor");
});

test("an export is sufficient to recompute each chain, and can be filtered by tenant and time", async () => {
  const { cycle, run, people, db } = await startDesk();
  await cycle();
  await run("desk", { args: { cents: 1 } }, { as: people.stranger });
  const read = async (filters) =>
    (await text(exportAuditLog(db, { format: "jsonl", ...filters }))).match(/.+/g)!.map((line) => JSON.parse(line));
  const events = await read({});
  expect(events).toHaveLength(5);
  for (const [index, event] of events.entries()) {
    const { requestId, seq, at, type, version, digest, actor, facts, contentDigest } = event;
    const body = { seq, at: Date.parse(at), type, version, digest, actor, facts, contentDigest };
    expect(computeEventHash(requestId, seq === 1 ? "" : events[index - 1].hash, body)).toBe(event.hash);
  }
  expect(await read({ tenant: "elsewhere" })).toEqual(events.slice(4));
  const { at } = events[2];
  expect(await read({ since: at })).toEqual(events.filter((event) => event.at >= at));
  expect(await read({ until: at })).toEqual(events.filter((event) => event.at < at));
});

test("in CSV, an agent's text is never a formula", async () => {
  const { run, db } = await startDesk();
  const ids = ['=SUM(1,"2")', "+1", "-1", "@x", " =1", "a;=1", "é\u202e"];
  for (const threadId of ids) await run("desk", { args: { cents: 1 } }, { threadId });
  const lines = [];
  for await (const page of exportAuditLog(db, { format: "csv" })) lines.push(...page.split(/(?<=\r\n)/));
  const cells = lines.map((line) =>
    [...line.matchAll(/"((?:[^"]|"")*)"/g)].map(([, cell]) => cell.replaceAll('""', '"')),
  );
  expect(lines[0]).toMatch(/^\ufeff"id","at",.*\r\n$/);
  expect(cells.map((row) => row[4])).toEqual([
    ...["threadId", `'=SUM(1,"2")`, "'+1", "'-1", "'@x"],
    ...["\\u0020=1", "a;=1", "é\\u202e"],
  ]);
});
