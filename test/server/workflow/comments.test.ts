import { createClient } from "countersign/client";
import { afterAll, expect, test } from "vitest";
import { listMentionedNames, resolveMention } from "../../../server/services/requests/mentions.js";
import { runCli } from "../../support/cli.js";
import { startMailHarness } from "../notifications/support.js";

const payloads = [];
const harness = await startMailHarness({
  keep: true,
  action: { sensitive: ["account"] },
  notify: [{ name: "recorder", send: (payload) => void payloads.push(payload) }],
});
const { service, people, get, post, approve, until, createRequest } = harness;
const { url } = await service.listen({ port: 0 });
afterAll(async () => {
  await service.close({ timeout: "2s" });
  await harness.inbox.close();
});
const getPath = ({ id }) => `/v1/requests/${id}/comments`;
const addComment = (request, text, as = "ana") => post(as, getPath(request), { text });

test("a mention notifies only an approver, and no text reaches the agent or leaves the service", async () => {
  const request = await createRequest();
  await harness.waitForDelivery(request);
  const { body } = await addComment(request, "@Ben, is this fraud? cc @fay @bot, and rita@example.com");
  expect(body).toMatchObject({ by: "ana", version: 1, mentions: ["ben"] });
  expect((await harness.waitForMessage(request, 2, "ben")).subject).toMatch(/^Mentioned in a comment/);
  const notified = (await harness.waitForDelivery(request)).filter(
    ({ event, channel }) => event === "commented" && channel === "email",
  );
  expect(notified).toMatchObject([{ recipient: "ben" }]);
  expect(payloads.at(-1)).toMatchObject({ type: "request.commented", data: { status: "pending", mentions: ["ben"] } });

  await approve(request);
  await until(request, { outcome: "succeeded" });
  const paths = ["", "/events", "/answer", "/comments", "/notices"].map(
    (suffix) => `/v1/requests/${request.id}${suffix}`,
  );
  people.bot.roles.push("auditor");
  const responses = await Promise.all([...paths, `/v1/threads/${request.threadId}`].map((path) => get("bot", path)));
  people.bot.roles.pop();
  expect(JSON.stringify([responses, payloads, harness.inbox.messages])).not.toContain("fraud");
  expect((await harness.events(request))[1]).toMatchObject({ type: "commented", content: { text: body.text } });
});

test("only approvers write, and a comment that quotes a sensitive value is redacted for an auditor", async () => {
  const request = await createRequest({ account: "DE89370400440532013000" });
  const responses = await Promise.all(
    ["bot", "audit", "admin", "fay", "stranger"].map((as) => addComment(request, "Hi", as)),
  );
  expect(responses.map(({ status }) => status)).toEqual([403, 403, 403, 404, 404]);
  for (const text of [" ", "x".repeat(10_001)]) expect((await addComment(request, text)).status).toBe(400);
  await addComment(request, "Is DE89370400440532013000 correct?");
  expect((await get("ben", getPath(request))).body.items[0].text).toContain("DE89");
  expect((await get("audit", getPath(request))).body.items).toEqual([
    expect.not.objectContaining({ text: expect.anything() }),
  ]);
});

test("concurrent comments are all stored beside an approval, and an erasure removes their text", async () => {
  const { request } = await harness.run("refunds", { args: { cents: 77 } }, { subject: "maya" });
  await Promise.all([approve(request), ...[1, 2, 3, 4].map((index) => addComment(request, `Maya ${index}`))]);
  await until(request, { outcome: "succeeded" });
  await service.addComment(request.id, { text: "Maya 5" }, { as: people.ben });
  expect(harness.refund.effects.filter(({ cents }) => cents === 77)).toHaveLength(1);
  await expect.poll(async () => (await post("admin", "/v1/erasures", { subject: "maya" })).body.requests).toBe(1);
  expect((await service.listComments(request.id, { as: people.ana })).map(({ text }) => text)).toEqual(
    Array(5).fill(undefined),
  );
  expect((await addComment(request, "Maya 6")).status).toBe(409);
  expect((await get("audit", `/v1/requests/${request.id}/record`)).body).toMatchObject({ intact: true });
});

test("the client and the CLI comment, and the CLI requests changes", async () => {
  const request = await createRequest();
  const client = createClient({ url, key: "ben" });
  const runCommand = (...args) =>
    runCli(["requests", ...args], { env: { COUNTERSIGN_URL: url, COUNTERSIGN_API_KEY: "ana" } });
  await client.requests.comment(request.id, { text: "Too\nmuch?" });
  const [listed] = await Promise.all([
    runCommand("comments", request.id),
    runCommand("comment", request.id, "--text", "Yes @ben"),
    runCommand("request-changes", request.id, "--reason", "Halve it", "--yes"),
  ]);
  expect(listed.stdout).toContain('ben: "Too\\nmuch?"');
  expect(await client.requests.comments(request.id)).toMatchObject([{ by: "ben" }, { by: "ana", mentions: ["ben"] }]);
  expect(await client.requests.get(request.id)).toMatchObject({ changesRequested: true, reason: "Halve it" });
});

test.each([
  ["(@ana@example.com).", ["ana@example.com"]],
  ["@ANA: and @zoë!", ["ana@example.com", "zoë"]],
  ["@sam or @sam@b.example?", ["2"]],
  ["ana@example.com https://example.com/@ana", []],
])("mentions in %s", (text, expected) => {
  const users = [
    { id: "ana@example.com" },
    { id: "zoë" },
    { id: "1", email: "sam@a.example" },
    { id: "2", email: "sam@b.example" },
  ];
  expect(listMentionedNames(text).flatMap((name) => resolveMention(name, users))).toEqual(expected);
});
