import { httpRequest } from "countersign/actions";
import { afterAll, beforeEach, expect, test } from "vitest";
import { checkCrashOutcomes, startKit } from "../../support/kit.js";
import { reserveClosedPort } from "../../support/providers/closed-port.js";
import { startHttp } from "../../support/providers/http.js";

let replies = [];
const server = await startHttp(() => replies.shift() ?? { body: { id: 7 } });
const other = await startHttp(() => ({}));
const closed = { url: `http://127.0.0.1:${await reserveClosedPort()}` };
afterAll(() => Promise.all([server.close(), other.close()]));

const token = "tok/en-0123456789";
const secretHeaders = { Authorization: `Bearer ${token}\n` };
const plain = httpRequest({ origins: [server.url], secretHeaders, maxResponseBytes: 200 });
const keyed = httpRequest({ name: "keyed", origins: [server.url], idempotent: { window: "1h" } });
const several = httpRequest({
  name: "several",
  origins: [server.url, other.url, closed.url],
  secretHeaders: (origin) => (origin === server.url ? secretHeaders : undefined),
});
const look = httpRequest({ name: "look", origins: [server.url], tier: "read" });
const kit = await startKit({ actions: [plain, keyed, several, look] });
const call = { method: "POST", url: `${server.url}/orders` };
const runAction = async (args = {}, action = plain) => kit.approve(await kit.propose(action, { ...call, ...args }));

beforeEach(() => {
  replies = [];
  server.requests.length = 0;
  other.requests.length = 0;
});

test("the displayed request is sent, and secret headers are added only at execution", async () => {
  const request = await kit.propose(plain, {
    method: "delete",
    url: ` ${server.url}/a/../orders?x=é#top`,
    body: { n: "é" },
  });
  const url = `${server.url}/orders?x=%C3%A9`;
  expect(request).toMatchObject({
    tier: "delete",
    display: { view: { kind: "http", method: "DELETE", url, body: '{"n":"é"}' } },
  });
  replies.push({ headers: { "set-cookie": "session=1" }, body: { echo: token, link: encodeURIComponent(token) } });

  const done = await kit.approve(request);
  expect(server.requests).toMatchObject([
    { method: "DELETE", body: '{"n":"é"}', headers: { ...request.args.headers, authorization: `Bearer ${token}` } },
  ]);
  expect(server.requests[0].url.href).toBe(url);
  expect(done).toMatchObject({
    outcome: "succeeded",
    result: { status: 200, body: '{"echo":"[secret]","link":"[secret]"}' },
  });
  expect(JSON.stringify([done, await kit.events(done), await kit.thread(done)])).not.toMatch(/0123456789|session=/);
});

test.each([
  [() => ({ url: other.url }), /url must be at/],
  [() => ({ url: `${server.url}@127.0.0.1:${other.port}/` }), /url must be at/],
  [() => ({ url: server.url.replace("http", "https") }), /url must be at/],
  [() => ({ url: "/orders" }), /url must be at/],
  [() => ({ headers: { "X-HTTP-Method-Override": "DELETE" } }), /cannot be set/],
  [() => ({ headers: { accept: "a\r\nhost: b" } }), /one line/],
  [() => ({ method: "GET", body: "x" }), /has no body/],
])("call %# is rejected before review", async (args, expectedMessage) => {
  await expect(kit.propose(plain, { ...call, ...args() })).rejects.toThrow(expectedMessage);
});

test("one origin never gets another's secret", async () => {
  await runAction({ url: other.url }, several);
  expect(other.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  expect(() => httpRequest({ origins: [server.url, other.url], secretHeaders })).toThrow(/function of the origin/);
  expect(() => httpRequest({ origins: [`${server.url}/v1`] })).toThrow(/only a scheme, host and port/);
});

test.each([
  [400, "failed"],
  [307, "failed"],
  [303, "unknown"],
  [500, "unknown"],
  [504, "unknown"],
  ["drop", "unknown"],
])("a %s response is %s, with no redirect or repeat", async (status, outcome) => {
  replies.push(status === "drop" ? status : { status, headers: { location: other.url } });
  const request = await runAction();
  await kit.clock.advance("10m");
  expect(await kit.request(request)).toMatchObject({ outcome });
  expect([server.requests.length, other.requests.length]).toEqual([1, 0]);
});

test("a GET is assumed to have side effects, unless its tier is read", async () => {
  replies.push({ status: 500 }, { status: 500 });
  expect((await runAction({ method: "GET" })).outcome).toBe("unknown");
  expect((await kit.propose("look", { ...call, method: "GET" })).outcome).toBe("failed");
});

test("an edit of the body or the headers keeps the rest as it was shown", async () => {
  const first = await kit.propose(plain, { ...call, body: { n: 1 } });
  const second = await kit.edit(first, { ...first.args, body: '{"n":2}' });
  await kit.approve(await kit.edit(second, { ...second.args, headers: { ...second.args.headers, accept: "*/*" } }));
  expect(server.requests).toMatchObject([{ body: '{"n":2}', headers: { ...first.args.headers, accept: "*/*" } }]);
});

test("a refused connection is retried until the approval expires", async () => {
  const request = await runAction({ url: closed.url }, several);
  expect(request.outcome).toBe("executing");
  await kit.clock.advance("25h");
  expect(await kit.request(request)).toMatchObject({ outcome: "failed" });
});

test("a long response is truncated without leaving part of a secret", async () => {
  replies.push({ body: "x".repeat(190) + token });
  const { result } = await runAction();
  expect(result).toMatchObject({ truncated: true, body: expect.stringMatching(/^x+$/) });
});

test("with an idempotency key, a request whose response is lost is repeated with the same key", async () => {
  replies.push("drop", { status: 409 });
  const request = await kit.follow(await runAction({}, keyed));
  expect(request.outcome).toBe("succeeded");
  expect(server.requests.map(({ headers }) => headers["idempotency-key"])).toEqual(
    Array(3).fill(request.idempotencyKey),
  );
});

test("a crash recovers automatically with an idempotency key, and needs settlement without one", async () => {
  const keys = () => new Set(server.requests.map(({ headers }) => headers["idempotency-key"])).size;
  expect(await checkCrashOutcomes(keyed, { args: call, effects: keys })).toEqual({
    "crash before the effect": ["succeeded", 1],
    "crash after the effect": ["succeeded", 1],
  });
  server.requests.length = 0;
  expect((await kit.crash(await kit.propose(plain, call), "after the effect")).outcome).toBe("unknown");
  expect(server.requests).toHaveLength(1);
});
