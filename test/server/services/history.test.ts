import { allow, deny, review } from "countersign";
import { afterAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { SCAN_LIMIT } from "../../../server/store/request-list.js";
import { copyRequest } from "../../support/generated-rows.js";
import { createRecordingAction, startService } from "../../support/service.js";

const policy = ({ args }) => {
  if (args.kind === "allow") return allow({ rule: "small" });
  if (args.kind === "deny") return deny("No.", { rule: "blocked" });
  return review({
    roles: [args.role ?? "reviewer"],
    quorum: args.quorum,
    rule: args.cents === 9 ? "other" : args.rule,
  });
};
const started = await startService({
  keep: true,
  policy,
  actions: [
    createRecordingAction(),
    createRecordingAction({
      name: "charge",
      schema: z.looseObject({ pin: z.string() }),
      sensitive: ["pin"],
      display: ({ pin }) => ({ title: `PIN ${pin}` }),
    }),
    createRecordingAction({ name: "timed" }),
  ],
});
const { service, get, post, approve, until } = started;
const { db, indexer } = service.parts;
afterAll(() => service.close());

async function propose(args, { as = "bot", ...fields } = {}) {
  const { status, body } = await post(as, "/v1/requests", { action: "refund", args: { cents: 1, ...args }, ...fields });
  expect(status, body.detail).toBeLessThan(300);
  return body;
}

async function listIds(query, as = "audit") {
  const ids = [];
  for (let cursor = ""; cursor !== null;) {
    const { status, body } = await get(as, `/v1/requests?${new URLSearchParams({ limit: 2, ...query, cursor })}`);
    expect(status, body.detail).toBe(200);
    ids.push(...body.items.map(({ id }) => id));
    cursor = body.cursor;
  }
  return ids;
}

const fetchCsv = (query, as = "audit") =>
  service.app.request(`/v1/requests.csv?${query}`, { headers: { authorization: `Bearer ${as}` } });

test("the overview counts policy decisions and each rule, and does not interpolate percentiles", async () => {
  const createRequest = (args) => propose({ rule: "large", ...args }, { action: "timed" });
  await Promise.all([createRequest({ kind: "allow" }), createRequest({ kind: "deny" })]);
  const requests = await Promise.all([1, 2, 3, 4, 5, 6].map((cents) => createRequest({ cents })));
  expect((await get("audit", "/v1/overview")).body.total).toMatchObject({ waiting: 6, approved: 0 });
  const edit = { version: 1, args: { cents: 9, rule: "large" } };
  requests[0] = (await post("ana", `/v1/requests/${requests[0].id}/versions`, edit)).body;
  for (const request of requests) await approve(request);
  for (const request of requests) await until(request, { outcome: "succeeded" });
  const shiftTimes = (request, createdHours, decidedHours) =>
    db.query(
      `update {schema}.requests set created_at = decided_at - $2 * interval '1 hour',
         decided_at = decided_at - $3 * interval '1 hour' where id = $1`,
      [request.id, createdHours, decidedHours],
    );
  await shiftTimes(requests[1], 14 * 24, 0);
  const { body } = await get("audit", "/v1/overview");
  expect(body.total).toMatchObject({ waiting: 0, allowedByPolicy: 1, deniedByPolicy: 1, p90: 14 * 86_400_000 });
  expect(body.total.median).toBeLessThan(60_000);
  expect(body.rules).toMatchObject([
    { rule: "blocked", deniedByPolicy: 1 },
    { rule: "large", approved: 5, edited: 1 },
    { rule: "small", allowedByPolicy: 1 },
  ]);
  expect((await get("fay", "/v1/overview")).body.rules).toEqual([]);

  await shiftTimes(requests[2], 23.99, 23.99);
  await shiftTimes(requests[3], 24.01, 24.01);
  expect((await get("audit", "/v1/overview?days=1")).body.total.approved).toBe(4);
  expect((await get("audit", "/v1/overview?days=2")).body.total.approved).toBe(5);
});

// The second run has more unrelated requests than a list scans, so the GIN index answers.
describe.each(["scan", "index"])("by %s", (mode) => {
  let copyCount = 0;
  async function addUnrelatedRequests() {
    if (mode === "scan" || copyCount++) return;
    const { id } = await propose({});
    await copyRequest(db, id, SCAN_LIMIT, { created_at: "'2100-01-01'", expires_at: "'2000-01-01'", due_at: "null" });
    // Only the scan needs the copies, so their indexing time is saved.
    await db.query("delete from {schema}.request_index_queue where request_id::text like '00000000-%'");
  }

  test("a search matches any argument value, ignoring case, as soon as the request exists", async () => {
    await addUnrelatedRequests();
    const address = `Zoë.${mode}@Example.com`;
    const matches = [];
    for (const args of [{ to: address }, { cc: ["a@b.c", address] }, { mail: { text: `Hi,\n${address}!` } }])
      matches.unshift((await propose(args)).id);
    expect(await listIds({ q: ` ${address.toUpperCase()}\n` })).toEqual(matches);
    expect(await listIds({ q: address.normalize("NFD") }, "ana")).toEqual(matches);
    for (const as of ["fay", "otherBot", "stranger"]) expect(await listIds({ q: address }, as)).toEqual([]);

    const order = mode === "scan" ? 77_120_045 : 77_120_046;
    const symbol = mode === "scan" ? "§" : "¶";
    const parts = Array.from({ length: 30 }, (_, index) => `${index}`.padEnd(2000, "x"));
    const small = await propose({ order, text: `${"x".repeat(2030)} first${mode} 0123456789 last${mode}`, symbol });
    const large = await propose({ parts, end: `\0 it's 100%_${mode}\\` });
    for (const q of [String(order), `first${mode}`, symbol, small.id]) expect(await listIds({ q })).toEqual([small.id]);
    expect(await listIds({ q: `'s 100%_${mode}\\` })).toEqual([large.id]);
    for (const q of [`last${mode}`, "100%%"]) expect(await listIds({ q })).toEqual([]);
  });

  test("a search matches no sensitive value or quotation of one, and returns no cursor for them", async () => {
    const pin = `pin-${mode}-4417`;
    const args = { pin, memo: `Use ${pin}`, shop: `shop-${mode}` };
    const requests = [await propose(args, { action: "charge" }), await propose(args, { action: "charge" })];
    expect(await listIds({ q: args.shop })).toEqual(requests.map(({ id }) => id).reverse());
    for (const as of ["audit", "ana", "bot"])
      expect((await get(as, `/v1/requests?q=${pin}&limit=1`)).body).toEqual({ items: [], cursor: null });
    expect(await (await fetchCsv(`q=${args.shop}`)).text()).not.toContain(pin);
  });

  test("an erasure removes the indexed values", async () => {
    const [subject, name] = [`Customer-${mode}`, `erasable-${mode}`];
    const request = await propose({ name }, { subject });
    await approve(request);
    await until(request, { outcome: "succeeded" });
    await service.wait(request.threadId);
    expect(await listIds({ q: name, subject: subject.toUpperCase() })).toEqual([request.id]);
    expect((await post("admin", "/v1/erasures", { subject })).body.requests).toBe(1);
    const [row] = await db.query("select i::text from {schema}.request_index i where id = $1", [request.id]);
    expect(row.i).not.toMatch(/erasable|customer/i);
    for (const query of [{ q: name }, { subject }]) expect(await listIds(query)).toEqual([]);
    expect(await listIds({ q: request.id, decidedBy: "ana" })).toEqual([request.id]);
  });

  test("requests are filtered by voter, requester, outcome and date", async () => {
    const subject = `filters-${mode}`;
    const [approved, edited] = [await propose({ quorum: 2 }, { subject }), await propose({ quorum: 2 }, { subject })];
    const denied = await propose({}, { subject, as: "otherBot" });
    for (const [request, as] of [
      [approved, "ana"],
      [approved, "ben"],
      [edited, "ana"],
    ])
      await approve(request, as);
    await post("ben", `/v1/requests/${edited.id}/versions`, { version: 1, args: { cents: 2, quorum: 2 } });
    await started.deny(denied, "ben");
    await until(approved, { outcome: "succeeded" });
    const listMatches = (query) => listIds({ subject, ...query });
    expect(await listMatches({ decidedBy: "Ana" })).toEqual([edited.id, approved.id]);
    expect(await listMatches({ decidedBy: "ben" })).toEqual([denied.id, approved.id]);
    expect(await listMatches({ decidedBy: "ben", outcome: "succeeded" })).toEqual([approved.id]);
    expect(await listMatches({ requester: "otherbot" })).toEqual([denied.id]);
    expect(await listMatches({ from: edited.createdAt, to: denied.createdAt })).toEqual([edited.id]);
    const [from, to] = [approved, denied].map(({ createdAt }) => createdAt.slice(0, 10));
    expect(await listMatches({ from, to })).toHaveLength(3);
    expect(await listMatches({ to: "2020-01-01T00:00 02:00" })).toEqual([]);
  });

  test("an inbox is current before and after its requests are indexed", async () => {
    const request = await propose({ role: "finance" });
    const listInbox = () => listIds({ status: "pending", mine: true }, "fay");
    expect(await listInbox()).toEqual([request.id]);
    await indexer.flush();
    await post("fay", `/v1/requests/${request.id}/versions`, { version: 1, args: { cents: 2, role: "finance" } });
    expect(await listInbox()).toEqual([request.id]);
    await post("bot", `/v1/requests/${request.id}/cancel`);
    expect(await listInbox()).toEqual([]);
  });
});

test.each(["31/03/2026", "2026-02-30", "2026-03-31T09:00"])("the date %s is rejected by name", async (from) => {
  const { status, body } = await get("audit", `/v1/requests?from=${from}`);
  expect([status, body.detail]).toEqual([400, expect.stringMatching(/from.*must be a date/)]);
});

test("the CSV export streams every page, and escapes formulas", async () => {
  const request = await propose({ text: `a,"b"\n${"x".repeat(40_000)}` }, { subject: "=1+1" });
  const response = await fetchCsv("subject==1%2B1");
  expect(response.headers.get("content-disposition")).toContain("attachment");
  const [header, row, end] = Buffer.from(await response.bytes())
    .toString()
    .split("\r\n");
  expect(header).toMatch(/^\ufeff"id","createdAt"/);
  expect(row).toContain(`"${request.id}"`);
  expect(row).toContain(`"'=1+1"`);
  expect([row.length < 6000, end]).toEqual([true, ""]);

  const chunks = await Array.fromAsync((await fetchCsv("from=2100-01-01")).body);
  expect(chunks.length).toBeGreaterThan(1);
  expect(new Set(Buffer.concat(chunks).toString().trim().split("\r\n")).size).toBe(SCAN_LIMIT + 1);
  expect((await (await fetchCsv("", "stranger")).text()).trim().split("\r\n")).toHaveLength(1);
});
