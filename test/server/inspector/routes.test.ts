import { allow, review } from "countersign";
import { afterAll, expect, test } from "vitest";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

const html = '<p>Hello</p><LINK rel="preconnect" href="https://example.com">';
const refund = createRecordingAction({ description: "Refund an order" });
const secret = createRecordingAction({
  name: "secret",
  sensitive: ["cents"],
  display: ({ cents }) => ({ title: `Pay ${cents}`, view: { kind: "message", html } }),
});
const { service, get, post, run, approve, deny } = await startService({
  keep: true,
  graphs: { desk: createSingleCallGraph(refund), vault: createSingleCallGraph(secret) },
  policy: ({ args }) => (args.free ? allow() : args.big ? review({ roles: ["finance"] }) : undefined),
});
afterAll(() => service.close());

const fetchRaw = (as, path, headers = {}) =>
  service.app.request(path, { headers: { authorization: `Bearer ${as}`, ...headers } });

test("the overview counts the decisions that are visible to the caller", async () => {
  const createRequest = async (extraArgs = {}) => (await run("desk", { args: { cents: 1, ...extraArgs } })).request;
  await approve(await createRequest());
  await deny(await createRequest());
  await approve(
    (await post("ana", `/v1/requests/${(await createRequest()).id}/versions`, { version: 1, args: { cents: 2 } })).body,
  );
  await Promise.all([createRequest(), createRequest({ big: true }), createRequest({ free: true })]);
  const figures = { waiting: 1, approved: 1, edited: 1, denied: 1, expired: 0 };
  const { body } = await get("ana", "/v1/overview");
  expect(body).toMatchObject({ total: figures, actions: [{ action: "refund", ...figures }] });
  expect(body.total.p90).toBeGreaterThanOrEqual(body.total.median);
  expect(body.total.median).toBeGreaterThan(0);
  expect((await get("audit", "/v1/overview")).body.total).toMatchObject({ ...figures, waiting: 2 });
  expect((await get("stranger", "/v1/overview")).body).toMatchObject({
    total: { waiting: 0, median: null },
    actions: [],
  });
  expect((await get("ana", "/v1/overview?days=0")).status).toBe(400);
});

test("the overview survives a name that Postgres cannot hold as JSON", async () => {
  const { id, version, digest } = (await run("desk", { args: { cents: 1 } })).request;
  const as = { id: "odd", roles: ["reviewer"], name: "\0 \ud800 \\u0000" };
  await service.decide(id, { decision: "deny", version, digest }, { as });
  expect((await get("ana", "/v1/overview")).status).toBe(200);
});

test("an inbox row is one short line, marks truncation, and redacts sensitive values for non-approvers", async () => {
  const row = async (as, thread) => (await get(as, `/v1/inbox?thread=${thread.id}`)).body.items[0];
  const long = await run("desk", { args: { cents: 1, text: `a\n${"😀".repeat(50_000)}` } });
  expect((await row("ana", long)).gist).toBe(`cents: 1 · text: a ${"😀".repeat(29)}…`);
  expect(JSON.stringify(await row("ana", long)).length).toBeLessThan(1000);
  const hidden = await run("vault", { args: { cents: 987_654_321 } });
  expect(await row("ana", hidden)).toMatchObject({ title: "Pay 987654321", quorum: 1 });
  expect(JSON.stringify(await row("audit", hidden))).not.toContain("987654321");
  expect(await row("stranger", hidden)).toBeUndefined();
});

test("a schema, a graph and a message's HTML go only to those who may see the request", async () => {
  const { id, request } = await run("vault", { args: { cents: 1 } });
  const paths = [`requests/${request.id}/action`, `threads/${id}/graph`, `requests/${request.id}/html?version=1`];
  for (const path of paths) {
    const statuses = ["ana", "fay", "stranger", "nobody"].map(async (as) => (await fetchRaw(as, `/v1/${path}`)).status);
    expect(await Promise.all(statuses)).toEqual([200, 404, 404, 401]);
  }
  expect((await get("ana", `/v1/${paths[0]}`)).body.schema.properties).toHaveProperty("cents");
  expect((await get("ana", `/v1/${paths[1]}`)).body.edges).toContainEqual({
    from: "__start__",
    to: "call",
    conditional: false,
  });
  const shown = await fetchRaw("ana", `/v1/${paths[2]}`);
  expect(shown.headers.get("content-security-policy")).toMatch(/^sandbox; default-src 'none'/);
  expect(await shown.text()).toContain("<p>Hello</p><x-LINK");
  expect((await fetchRaw("audit", `/v1/${paths[2]}`)).status).toBe(404);
  expect((await fetchRaw("ana", `/v1/${paths[2]}`, { "sec-fetch-dest": "document" })).status).toBe(403);
});

test("pages are served to anyone, under a strict policy, with compressed, cacheable assets", async () => {
  for (const path of ["/", "/requests/1", "/requests/1/record", "/threads/1"]) {
    const page = await service.app.request(path);
    const policy = page.headers.get("content-security-policy");
    expect(policy).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
    expect(policy).not.toMatch(/unsafe|\*|data:/);
    const [, script] = /src="([^"]+)"/.exec(await page.text());
    const file = await service.app.request(new URL(script, `http://localhost${path}`), {
      headers: { "accept-encoding": "gzip" },
    });
    expect(file.headers.get("content-encoding")).toBe("gzip");
    expect(file.headers.get("cache-control")).toContain("immutable");
  }
  expect((await service.app.request("/assets/..%2Fpages.js")).status).toBe(404);
});
