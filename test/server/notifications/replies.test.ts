import { review } from "countersign";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { readOutboxLag } from "../../../server/store/outbox.js";
import { buildOutlookText, SIGNERS } from "./mail-clients.js";
import { buildReply, postInboundEmail, prependHeader, resolver, SECRET, signMessage } from "./mailer.js";
import { startMailHarness } from "./support.js";

let harness: Awaited<ReturnType<typeof startMailHarness>>;
beforeAll(async () => {
  harness = await startMailHarness({
    keep: true,
    policy: ({ args }) => review(args.review ?? { users: ["ana"] }),
    action: { sensitive: ["account"] },
    email: { replies: { webhookSecret: SECRET, resolver, approve: ["approve", "đồng ý", "да"] } },
  });
});
afterAll(() => harness.service.close().then(harness.inbox.close));

/** Creates three requests at a time (the digest threshold), so that tests share the delivery latency. */
const unusedRequests = [];
async function takeNotifiedRequest(args?: object) {
  const createRequest = async () => {
    const request = await harness.createRequest(args);
    return { request, notification: await harness.waitForMessage(request) };
  };
  if (!args && unusedRequests.length) return unusedRequests.pop();
  await expect.poll(() => readOutboxLag(harness.parts.db), { interval: 20 }).toMatchObject({ queued: 0 });
  if (args) return createRequest();
  unusedRequests.push(...(await Promise.all([createRequest(), createRequest(), createRequest()])));
  return unusedRequests.pop();
}

const postReply = async (raw) => expect(await postInboundEmail(harness.service.app, await raw)).toBe(204);
const buildSignedReply = async (notification, replyText = "approve", overrides = {}, dkim = {}) =>
  signMessage(await buildReply(notification, replyText, overrides), dkim);
const listIgnoreReasons = async (request) =>
  (await harness.events(request)).flatMap(({ type, facts }) => (type === "ignored" ? facts.reason : []));
const listAutoReplies = async (request) =>
  (await harness.listNotifications(request)).filter(({ event }) => event === "ignored");

test("a signed reply decides once, however often it is delivered, and its token is stored nowhere", async () => {
  const { request, notification } = await takeNotifiedRequest({ cents: 77 });
  const raw = await buildSignedReply(notification, "  ĐỒNG   Ý ".normalize("NFD"));
  await Promise.all([postReply(raw), postReply(raw), postReply(prependHeader("Received: by another", raw))]);
  await postReply(raw);
  await harness.until(request, { outcome: "succeeded", decided: { by: "ana", channel: "email" } });
  expect(harness.refund.effects.filter(({ cents }) => cents === 77)).toHaveLength(1);
  expect(await listIgnoreReasons(request)).toEqual([]);

  await postReply(buildSignedReply(notification, "deny"));
  expect(await listIgnoreReasons(request)).toEqual(["already_decided"]);
  const [token] = notification.subject.match(/cs-\w+/);
  for (const table of ["events", "outbox", "reply_tokens", "handled_mail", "requests"]) {
    expect(JSON.stringify(await harness.parts.db.query(`select * from {schema}.${table}`))).not.toContain(token);
  }
});

test("a mailto button writes a reply that counts, also with To unsigned and wrapped in JSON", async () => {
  const { request, notification } = await takeNotifiedRequest();
  const { pathname: to, searchParams } = new URL(notification.text.match(/Deny by mail:\n(\S+)/)[1]);
  const fields = { to, subject: searchParams.get("subject"), text: searchParams.get("body"), inReplyTo: undefined };
  const raw = (await buildSignedReply(notification, "", fields, { headerList: SIGNERS.microsoft })).toString("base64");
  const body = JSON.stringify({ type: "message.received", data: { raw } });
  expect(await postInboundEmail(harness.service.app, body, { type: "application/json" })).toBe(204);
  expect(await harness.read(request)).toMatchObject({ status: "denied" });
});

test("where To is not signed, the signed text must show that it replies to the notification", async () => {
  const { request, notification } = await takeNotifiedRequest();
  const buildOutlookReply = (text, subject = `RE: ${notification.subject}`) =>
    postReply(buildSignedReply(notification, "", { text, subject }, { headerList: SIGNERS.microsoft }));
  const reply = buildOutlookText("Approve", undefined, notification.subject);
  for (const colleague of ["Eve <eve@example.com>", "Eve"]) {
    await buildOutlookReply(`${buildOutlookText("Approve", colleague, notification.subject)}\n${reply}`);
  }
  await buildOutlookReply(reply, `Továbbítás: ${notification.subject}`);
  expect(await listIgnoreReasons(request)).toEqual(["unsigned_recipient"]);
  expect(await harness.read(request)).toMatchObject({ status: "pending" });
  await buildOutlookReply(reply);
  expect(await harness.read(request)).toMatchObject({ status: "approved" });
});

test("a typed denial keeps its reason, and X-Auto-Response-Suppress never drops it silently", async () => {
  const { request, notification } = await takeNotifiedRequest();
  const postDenial = async (suppressed) => {
    const raw = await buildSignedReply(notification, "Deny - wrong customer");
    await postReply(prependHeader(`X-Auto-Response-Suppress: ${suppressed}`, raw));
  };
  await postDenial("All");
  expect(await listIgnoreReasons(request)).toEqual(["possibly_automatic"]);
  expect(await listAutoReplies(request)).toHaveLength(1);
  await postDenial("DR, OOF, AutoReply");
  expect(await harness.read(request)).toMatchObject({ status: "denied", reason: "wrong customer" });
});

test("the webhook's signature and size are checked before the message is read", async () => {
  const { request, notification } = await takeNotifiedRequest();
  const raw = await buildSignedReply(notification);
  const { app } = harness.service;
  expect(await postInboundEmail(app, raw, { secret: `whsec_${"A".repeat(32)}` })).toBe(401);
  expect(await postInboundEmail(app, raw, { timestamp: new Date(Date.now() - 600_000) })).toBe(401);
  expect((await app.request("/v1/mail", { method: "POST", body: raw })).status).toBe(401);
  expect(await postInboundEmail(app, Buffer.alloc(4_000_000))).toBe(413);
  expect(await postInboundEmail(app, "{}", { type: "application/json" })).toBe(400);
  expect(await harness.events(request)).toHaveLength(1);
});

describe("a reply leaves the request pending", () => {
  const other = (notification) => notification.subject.replace(/cs-\w+/, `cs-${"0".repeat(32)}`);
  const cases: [string, string, (notification) => Promise<Buffer>][] = [
    ["with no signature", "unproved", (notification) => buildReply(notification, "approve")],
    [
      "that only claims to have passed",
      "unproved",
      async (notification) =>
        prependHeader(
          "Authentication-Results: mx; dkim=pass header.d=example.com",
          await buildReply(notification, "approve"),
        ),
    ],
    [
      "signed by another domain",
      "unproved",
      (notification) => buildSignedReply(notification, "approve", {}, { signingDomain: "example.org" }),
    ],
    [
      "signed by a subdomain",
      "unproved",
      (notification) => buildSignedReply(notification, "approve", {}, { signingDomain: "a.example.com" }),
    ],
    [
      "signed with SHA-1",
      "unproved",
      (notification) => buildSignedReply(notification, "approve", {}, { algorithm: "rsa-sha1" }),
    ],
    [
      "whose key is not published",
      "unproved",
      (notification) => buildSignedReply(notification, "approve", {}, { selector: "old" }),
    ],
    [
      "with text added past l=",
      "unproved",
      async (notification) =>
        Buffer.from(`${await buildSignedReply(notification, "", { text: "\r\n " }, { maxBodyLength: 2 })}approve\r\n`),
    ],
    [
      "whose body was changed",
      "unproved",
      async (notification) =>
        Buffer.from(`${await buildSignedReply(notification, "no way")}`.replace("no way", "approve")),
    ],
    [
      "with a second From on top",
      "unproved",
      async (notification) =>
        prependHeader(
          "From: ana@example.com",
          await buildSignedReply(notification, "approve", { from: "ben@example.com" }),
        ),
    ],
    [
      "with a second Subject on top",
      "unproved",
      async (notification) =>
        prependHeader(
          `Subject: ${notification.subject}`,
          await buildSignedReply(notification, "approve", { subject: "Lunch?" }),
        ),
    ],
    [
      "whose subject is not signed",
      "unproved",
      (notification) => buildSignedReply(notification, "approve", {}, { headerList: "from:to" }),
    ],
    [
      "that was written to someone else",
      "not_addressed",
      (notification) => buildSignedReply(notification, "approve", { to: "eve@example.org" }),
    ],
    [
      "whose To is not signed",
      "unsigned_recipient",
      (notification) => buildSignedReply(notification, "approve", {}, { headerList: "from:date:subject:content-type" }),
    ],
    [
      "with another token",
      "no_token",
      (notification) => buildSignedReply(notification, "approve", { subject: other(notification) }),
    ],
    [
      "that forwards the notice",
      "forwarded",
      (notification) => buildSignedReply(notification, "approve", { subject: `Fwd: ${notification.subject}` }),
    ],
    ["that only quotes the word", "unclear", (notification) => buildSignedReply(notification, "> approve")],
    [
      "that is too large",
      "too_large",
      (notification) => buildSignedReply(notification, `approve\n${"word ".repeat(450_000)}`),
    ],
    [
      "from someone copied in",
      "other_sender",
      (notification) => buildSignedReply(notification, "approve", { from: '"ana@example.com" <ben@example.com>' }),
    ],
    [
      "from two people",
      "other_sender",
      (notification) => buildSignedReply(notification, "approve", { from: "ana@example.com, ben@example.com" }),
    ],
    [
      "from a responder",
      "automatic",
      async (notification) => prependHeader("Auto-Submitted: auto-replied", await buildSignedReply(notification)),
    ],
    [
      "with no return path",
      "automatic",
      async (notification) => prependHeader("Return-Path: <>", await buildSignedReply(notification)),
    ],
  ];

  test.for(cases)("%s", async ([name, reason, write]) => {
    const { request, notification } = await takeNotifiedRequest();
    const raw = await write(notification);
    await postReply(raw);
    await postReply(raw);
    expect(await harness.read(request)).toMatchObject({ status: "pending", votes: [] });
    // Which of two headers a parser reports is unspecified. Neither may count.
    if (name.includes("second")) return;
    expect(await listIgnoreReasons(request)).toEqual([reason]);
    expect(await listAutoReplies(request)).toHaveLength(["other_sender", "automatic"].includes(reason) ? 0 : 1);
  });
});

test("an unclear reply gets one auto-reply with a link, and the token stays valid", async () => {
  const { request, notification } = await takeNotifiedRequest();
  await Promise.all([
    postReply(buildSignedReply(notification, "approve if it is under 50")),
    postReply(buildSignedReply(notification, "Well?")),
  ]);
  const answer = await harness.waitForMessage(request, 2);
  expect(answer.subject).toBe("Your reply did not count: refund");
  expect(answer.text).toContain("Its first line was not a decision");
  expect(answer.parsed.headers.get("auto-submitted")).toBe("auto-replied");
  await postReply(buildSignedReply(answer));
  expect(await listAutoReplies(request)).toHaveLength(1);
  await postReply(buildSignedReply(notification, "Да"));
  await harness.until(request, { outcome: "succeeded" });
});

test.for([{ account: "DE89" }, { body: "long ".repeat(3000) }])(
  "a truncated or redacted notification has no reply token",
  async (args) => {
    const { request, notification } = await takeNotifiedRequest(args);
    expect(`${notification.subject} ${notification.text}`).not.toMatch(/cs-|mailto:/);
    await postReply(buildSignedReply(notification));
    expect(await listIgnoreReasons(request)).toEqual(["no_token"]);
  },
);

test("a token is bound to one user, one version, and the user's current address and permission", async () => {
  const { ana } = harness.people;
  onTestFinished(() => void Object.assign(ana, { email: "ana@example.com", roles: ["reviewer"] }));
  const { request, notification } = await takeNotifiedRequest({ review: { roles: ["reviewer"] } });
  await postReply(buildSignedReply(notification, "approve", { from: "ben@example.com" }));
  ana.roles = [];
  const whileUnauthorized = await buildSignedReply(notification);
  await postReply(whileUnauthorized);
  ana.roles = ["reviewer"];
  await postReply(whileUnauthorized);
  ana.email = "ana@example.net";
  await postReply(buildSignedReply(notification));
  ana.email = "ANA@example.com";
  const edit = { version: 1, args: { ...request.args, cents: 9 } };
  expect((await harness.post("ben", `/v1/requests/${request.id}/versions`, edit)).body).toMatchObject({ version: 2 });
  await postReply(buildSignedReply(notification));
  expect(await listIgnoreReasons(request)).toEqual(["other_sender", "no_right", "stale_version"]);
  expect(await harness.read(request)).toMatchObject({ status: "pending", votes: [] });
});

test("a copy of a reply does not cast a voided vote again", async () => {
  const { request, notification } = await takeNotifiedRequest({ review: { roles: ["reviewer"], quorum: 2 } });
  const raw = await buildSignedReply(notification);
  await postReply(raw);
  harness.people.ana.roles = [];
  await harness.approve(request, "ben");
  await harness.until(request, { status: "pending", votes: [{ by: "ben" }] });
  harness.people.ana.roles = ["reviewer"];
  await postReply(Buffer.concat([raw, Buffer.from("\r\n")]));
  expect(await listIgnoreReasons(request)).toEqual(["spent"]);
});

test("a temporary DKIM lookup failure is retried, not rejected", async () => {
  const { request, notification } = await takeNotifiedRequest();
  expect(
    await postInboundEmail(
      harness.service.app,
      await buildSignedReply(notification, "approve", {}, { selector: "down" }),
    ),
  ).toBe(503);
  expect(await harness.events(request)).toHaveLength(1);
});

test("a bounce is recorded on its notification, and a delay report is not", async () => {
  const { request, notification } = await takeNotifiedRequest();
  const report = (action) =>
    [
      ...[
        "From: MAILER-DAEMON@example.com",
        "Content-Type: multipart/report; report-type=delivery-status; boundary=b",
        "",
      ],
      ...["--b", "Content-Type: message/delivery-status", "", `Action: ${action}`],
      `Diagnostic-Code: smtp; 552 Mailbox full: ${notification.subject}`,
      ...["--b", "Content-Type: message/rfc822", "", notification.raw, "--b--", ""],
    ].join("\r\n");
  await harness.waitForDelivery(request);
  await postReply(report("delayed"));
  expect(await harness.listNotifications(request)).toMatchObject([{ status: "sent" }]);
  await postReply(report("failed"));
  const cause = "smtp; 552 Mailbox full: Approval needed: refund [[token]]";
  expect(await harness.listNotifications(request)).toMatchObject([{ status: "bounced", cause }]);
});

test("a reply after the deadline reopens nothing", async () => {
  const { request, notification } = await takeNotifiedRequest({ review: { users: ["ana"], expiresIn: "1h" } });
  await harness.advanceTime(3_600_000);
  await postReply(buildSignedReply(notification));
  expect(await harness.read(request)).toMatchObject({ status: "expired" });
  expect(await listIgnoreReasons(request)).toEqual(["expired"]);
});

test("an approval with a condition stays pending and is answered, and one with a signature counts", async () => {
  const { request, notification } = await takeNotifiedRequest();
  await postReply(buildSignedReply(notification, "Approve\r\nonly if the amount is under 50"));
  expect((await harness.waitForMessage(request, 2)).text).toContain("could be a condition");
  expect(await harness.read(request)).toMatchObject({ status: "pending", votes: [] });
  await postReply(buildSignedReply(notification, "Approve\r\n\r\nThanks,\r\nAna Lima\r\nFinance"));
  await harness.until(request, { outcome: "succeeded" });
});
