// Golden tests: the rows are those that the first release wrote for the format 1 fixture.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { computeEventHash, computeSaltedDigest, computeVersionDigest } from "../../../nodes/domain/request.js";
import { assertKnownKeys, decodeEvent, encodeEvent, versionCodec } from "../../../server/store/codecs/history.js";
import { requestContentCodec, requestStateCodec } from "../../../server/store/codecs/request.js";
import { threadCommandCodec, threadStateCodec } from "../../../server/store/codecs/thread.js";

const dump = gunzipSync(readFileSync(new URL("../../fixtures/format-1.sql.gz", import.meta.url))).toString();

/** The values of each `INSERT` into `table`, as text or null. */
function readRows(table) {
  const rows = dump.split("\n").filter((line) => line.startsWith(`INSERT INTO {schema}.${table} VALUES (`));
  expect(rows.length).toBeGreaterThan(10);
  return rows.map((line) =>
    [...line.slice(line.indexOf("(")).matchAll(/'((?:[^']|'')*)'|[\w.-]+/g)].map(([token, text]) =>
      token === "NULL" ? null : (text?.replaceAll("''", "'") ?? token),
    ),
  );
}

const requests = readRows("requests").map((row) => ({ id: row[0], state: row[17], content: row[19] }));
const versions = readRows("versions").map(([requestId, , digest, body]) => ({ requestId, digest, body }));
const events = readRows("events").map(([requestId, , , body, content]) => ({ requestId, body, content }));
const threads = readRows("threads").map((row) => ({ command: row[13], state: row[14] }));
const salts = new Map(requests.map(({ id, content }) => [id, requestContentCodec.decode(content).salt]));

test.each([
  ["request state", requestStateCodec, requests.map(({ state }) => state)],
  ["request content", requestContentCodec, requests.map(({ content }) => content)],
  ["version", versionCodec, versions.map(({ body }) => body)],
  ["thread state", threadStateCodec, threads.map(({ state }) => state)],
])("every released %s is unchanged by decoding and encoding", (_, codec, texts) => {
  for (const text of texts) expect(JSON.parse(codec.encode(codec.decode(text)))).toEqual(JSON.parse(text));
});

test("thread commands keep their released text, which the digest of a thread's start covers", () => {
  const stored = threads.flatMap(({ command }) => command ?? []);
  for (const text of [...stored, '{"input":{"n":1},"supersedes":true}', '{"resume":{"id":"a","value":null}}']) {
    expect(JSON.stringify(threadCommandCodec.encode(threadCommandCodec.decode(JSON.parse(text))))).toBe(text);
  }
});

test("every released version that is not erased has its stored digest", () => {
  const unerased = versions.filter(({ requestId }) => salts.get(requestId));
  expect(unerased.length).toBeGreaterThan(10);
  for (const { requestId, digest, body } of unerased) {
    expect(computeVersionDigest(requestId, salts.get(requestId), versionCodec.decode(body))).toBe(digest);
  }
});

test("every released event has its stored text, hash and content digest", () => {
  const hashes = new Map(events.map((row) => [`${row.requestId} ${decodeEvent(row).seq}`, decodeEvent(row).hash]));
  for (const { requestId, ...row } of events) {
    const event = decodeEvent(row);
    expect(encodeEvent(event)).toEqual(row);
    expect(computeEventHash(requestId, hashes.get(`${requestId} ${event.seq - 1}`) ?? "", event)).toBe(event.hash);
    if (event.content) expect(computeSaltedDigest(salts.get(requestId), event.content)).toBe(event.contentDigest);
  }
});

test("optional released keys are unchanged by decoding and encoding", () => {
  const threadState = { bell: "i1", setbacks: 2, passes: 3, turnAt: 4, forked: true, subjectErased: true };
  const decoded = threadStateCodec.decode(JSON.stringify(threadState));
  expect(JSON.parse(threadStateCodec.encode(decoded))).toEqual(threadState);

  const flags = { repeat: true, abandoned: true, escalated: true, drifts: 1, remindedAt: 2, heldFor: 3 };
  const requestState = { ...flags, site: { toolCallId: "c1", wholeTask: true }, attempts: [{ windowMs: 4 }] };
  const request = requestStateCodec.decode(JSON.stringify(requestState));
  expect(JSON.parse(requestStateCodec.encode(request))).toEqual(requestState);
});

test("a key added to a hashed row is detected, although decoding drops it", () => {
  const addKey = (body) => JSON.stringify({ ...JSON.parse(body), added: 1 });
  expect(() => assertKnownKeys("version", addKey(versions[0].body))).toThrow("unknown key added");
  expect(() => assertKnownKeys("event", addKey(events[0].body))).toThrow("unknown key added");
});
