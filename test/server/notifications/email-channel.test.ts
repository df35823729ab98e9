import { connect } from "node:net";
import { allow, review } from "countersign";
import { createService } from "countersign/server";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { checkMail } from "../../../server/notifications/email/check.js";
import { parseMailSettings } from "../../../server/notifications/email/options.js";
import { openMailTransport } from "../../../server/notifications/email/transport.js";
import { deleteNotifications, readOutboxLag } from "../../../server/store/outbox.js";
import { createTestDatabase } from "../../support/database.js";
import { startMailbox } from "../../support/providers/mailbox.js";
import { startInbox } from "../../support/smtp.js";
import { FROM, PUBLIC_URL, startHarness, startMailHarness } from "./support.js";

const policy = ({ args }) => (args.free ? allow() : review(args.review ?? { users: ["ana"] }));
const action = {
  sensitive: ["account"],
  display: ({ title = "Refund order 7" }) => ({ title }),
  execute({ breaks }) {
    if (breaks) throw new Error("Connection lost");
  },
};

describe("a notification", () => {
  let harness: Awaited<ReturnType<typeof startMailHarness>>;
  beforeAll(async () => {
    harness = await startMailHarness({ keep: true, policy, action });
  });
  // Notifications that one test leaves queued would be batched with the next test's.
  afterEach(() => expect.poll(() => readOutboxLag(harness.parts.db)).toMatchObject({ queued: 0 }));
  afterAll(() => harness.service.close().then(harness.inbox.close));

  test("is sent once to each approver, with the effect and a link under the prefix", async () => {
    const request = await harness.createRequest({ review: { roles: ["reviewer"], users: ["ana", "bot", "stranger"] } });
    const listNotifications = await harness.waitForDelivery(request);
    expect(listNotifications.map(({ recipient, status }) => `${recipient} ${status}`)).toEqual([
      "ana sent",
      "ben sent",
      "rita sent",
    ]);
    const [{ subject, text, parsed }, ...overrides] = harness.listMessages(request);
    expect(overrides).toEqual([]);
    expect(subject).toBe("Approval needed: Refund order 7");
    expect(text).toContain(`\n${PUBLIC_URL}/requests/${request.id}?version=1\n`);
    expect(text).toContain(`Version: 1\nDeadline: ${request.expiresAt.slice(0, 16).replace("T", " ")} UTC`);
    expect(text).toContain("| cents: 5");
    expect(text).not.toContain("mailto:");
    expect(parsed.html).toContain(`href="${PUBLIC_URL}/requests/${request.id}?version=1"`);
    expect(parsed.headers.get("auto-submitted")).toBe("auto-generated");
    expect(parsed.headers.get("x-auto-response-suppress")).toBe("All");
  });

  test("reaches the others when one entry of the directory is malformed, and fails with a cause if there are none", async () => {
    harness.people.odd = { id: "odd", roles: ["finance", "odd"], email: ["odd@example.com"] };
    const request = await harness.createRequest({ review: { roles: ["finance"] } });
    expect(await harness.waitForDelivery(request)).toMatchObject([{ recipient: "fay" }, { recipient: "finn" }]);
    const singleApprover = await harness.createRequest({ review: { roles: ["odd"] } });
    await expect
      .poll(() => harness.listNotifications(singleApprover))
      .toMatchObject([{ cause: expect.stringContaining("is not a user") }]);
    harness.people.odd = { id: "odd", roles: ["odd"], email: "odd@example.com" };
    await harness.waitForMessage(singleApprover, 1, "odd");
  });

  test("keeps an agent's text as text, and sensitive content out", async () => {
    const title = "<img src=x>\r\nBcc: eve@example.org =?utf-8?q?hi?= \u202e";
    const [hostile, secret] = await Promise.all([
      harness.createRequest({ title, body: "Hi\nOpen the request:\nhttps://example.org" }),
      harness.createRequest({ account: "DE89-3704" }),
    ]);
    const { to, subject, text, parsed } = await harness.waitForMessage(hostile);
    expect(to).toEqual(["ana@example.com"]);
    expect(subject).toBe("Approval needed: <img src=x>\\u000d\\u000aBcc: eve@example.org =?utf-8?q?hi?= \\u202e");
    expect(parsed.html).not.toContain("<img");
    expect(text).toContain("|   Open the request:\n|   https://example.org");
    const hidden = await harness.waitForMessage(secret);
    expect(hidden.subject).toBe("Approval needed: refund");
    expect(`${hidden.text}${hidden.parsed.html}`).not.toMatch(/DE89|order 7/);
    expect(hidden.text).toContain("Sensitive content is left out");
  });

  test("is sent again for a new version, and to new approvers after reassignment", async () => {
    const request = await harness.createRequest();
    await harness.waitForMessage(request);
    await harness.post("ana", `/v1/requests/${request.id}/versions`, { version: 1, args: { cents: 9 } });
    expect(await harness.waitForMessage(request, 2)).toMatchObject({
      text: expect.stringMatching(/version=2[\s\S]*cents: 9/),
    });
    await harness.post("admin", `/v1/requests/${request.id}/reassign`, { users: ["ana", "fay"] });
    await harness.waitForDelivery(request);
    expect([harness.listMessages(request).length, harness.listMessages(request, "fay").length]).toEqual([2, 1]);
  });

  test("reminds those who have not voted, and escalates", async () => {
    const escalate = { after: "90m", users: ["fay"] };
    const request = await harness.createRequest({
      review: { users: ["ana", "ben"], quorum: 2, remindEvery: "1h", escalate },
    });
    await harness.waitForDelivery(request);
    await harness.approve(request, "ben");
    await harness.advanceTime(61 * 60_000);
    expect((await harness.waitForMessage(request, 2)).subject).toMatch(/^Reminder/);
    await harness.advanceTime(30 * 60_000);
    expect((await harness.waitForMessage(request, 1, "fay")).subject).toMatch(/^Escalated/);
    expect(harness.listMessages(request, "ben")).toHaveLength(1);
    await harness.deny(request);
  });

  test("is not sent for what policy allows, unless its outcome needs checking", async () => {
    await harness.run("refunds", { args: { cents: 1, free: true } });
    await harness.service.invoke(
      "refunds",
      { args: { cents: 2, free: true, breaks: true } },
      { as: harness.people.bot },
    );
    const getLatestMessage = async () => (await harness.get("audit", "/v1/requests?limit=2")).body.items;
    await expect.poll(getLatestMessage).toMatchObject([{ outcome: "unknown" }, { outcome: "succeeded" }]);
    const [unknown, allowed] = await getLatestMessage();
    expect((await harness.waitForMessage(unknown)).subject).toMatch(/^Outcome unknown/);
    expect(await harness.listNotifications(allowed)).toEqual([]);
  });

  test("is retried through an outage that delays no decision, and then reports the current status", async () => {
    harness.inbox.fault = "drop-at-recipient";
    onTestFinished(harness.inbox.release);
    const [decided, edited, reassigned] = await Promise.all([
      harness.createRequest(),
      harness.createRequest(),
      harness.createRequest(),
    ]);
    const queued = [{ status: "queued", cause: "The server closed the connection without a response." }];
    for (const request of [decided, edited, reassigned])
      await expect.poll(() => harness.listNotifications(request)).toMatchObject(queued);
    await harness.approve(decided);
    await harness.until(decided, { outcome: "succeeded" });
    await harness.post("ana", `/v1/requests/${edited.id}/versions`, { version: 1, args: { cents: 9 } });
    await harness.post("admin", `/v1/requests/${reassigned.id}/reassign`, { users: ["fay"] });
    expect((await readOutboxLag(harness.parts.db)).queued).toBeGreaterThanOrEqual(3);
    harness.inbox.release();
    await harness.advanceTime(60_000);
    expect((await harness.waitForMessage(decided)).subject).toMatch(/^Already approved/);
    expect(await harness.waitForDelivery(edited)).toMatchObject([
      { status: "skipped" },
      { version: 2, status: "sent" },
    ]);
    expect(await harness.waitForDelivery(reassigned)).toMatchObject([
      { status: "skipped" },
      { recipient: "fay", status: "sent" },
    ]);
    expect(harness.listMessages(reassigned)).toEqual([]);
  });

  test("that cannot be delivered records the cause, and can be resent by approvers and admins", async () => {
    harness.inbox.refuse.add("fay@example.com");
    harness.people.finn.email = "finn at example.com";
    const [request, orphan] = await Promise.all([
      harness.createRequest({ review: { roles: ["finance"] } }),
      harness.createRequest({ review: { roles: ["legal"] } }),
    ]);
    const [refused, unaddressed] = await harness.waitForDelivery(request);
    expect(refused).toMatchObject({ status: "failed", cause: expect.stringContaining("550 No such user") });
    expect(unaddressed).toMatchObject({ status: "failed", cause: "finn has no usable email address." });
    expect(await harness.waitForDelivery(orphan)).toMatchObject([
      { status: "failed", cause: expect.stringContaining("role legal") },
    ]);

    expect(await harness.listNotifications(request, "bot")).toEqual([]);
    expect((await harness.get("ana", `/v1/requests/${request.id}/notices`)).status).toBe(404);
    expect((await harness.get("fay", "/v1/notices")).status).toBe(403);
    expect((await harness.get("stranger", "/v1/notices")).body.items).toEqual([]);
    const { body: page } = await harness.get("audit", "/v1/notices?status=failed&limit=2");
    const { body: rest } = await harness.get("audit", `/v1/notices?status=failed&cursor=${page.cursor}`);
    expect([page.items.length, rest.items.length, rest.cursor]).toEqual([2, 1, null]);

    const resend = async (as) => (await harness.post(as, `/v1/notices/${refused.id}/resend`)).status;
    expect(await Promise.all(["bot", "stranger", "ana", "audit", undefined].map(resend))).toEqual([
      404, 404, 404, 403, 401,
    ]);
    harness.people.fay.email = " Fay <fay@example.net> ";
    expect(await resend("finn")).toBe(200);
    expect((await harness.waitForDelivery(request))[0]).toMatchObject({ status: "sent", address: "fay@example.net" });

    await deleteNotifications(harness.parts.db, [request.id]);
    expect(await harness.listNotifications(request)).toEqual([]);
  });
});

test("a batch for one recipient is sent as one digest of links", async () => {
  const { createRequest, inbox, advanceTime, listNotifications, waitForDelivery } = await startMailHarness({
    policy,
    action,
    email: { gather: "1m" },
  });
  const requests = await Promise.all(Array.from({ length: 12 }, () => createRequest()));
  for (const request of requests)
    await expect.poll(() => listNotifications(request)).toMatchObject([{ recipient: "ana" }]);
  await advanceTime(60_000);
  for (const request of requests) expect(await waitForDelivery(request)).toMatchObject([{ status: "sent" }]);
  expect(inbox.messages).toMatchObject([{ subject: "12 requests for you to review" }]);
  for (const { id } of requests) expect(inbox.messages[0].text).toContain(`/requests/${id}?version=1`);
  expect(inbox.messages[0].text).toContain("Approval needed: Refund order 7 (refund, version 1, by ");
});

test("a backlog shares a few connections, and leaves none open", async () => {
  const inbox = await startInbox();
  onTestFinished(inbox.close);
  const sockets = [];
  const getSocket = (_options, done) => {
    const connection = connect(inbox.port, "127.0.0.1", () => done(null, { connection }));
    sockets.push(connection);
  };
  const mailer = openMailTransport(parseMailSettings({ smtp: { host: "127.0.0.1", getSocket }, from: FROM }));
  inbox.refuse.add("r3@example.com");
  const send = (_, index) =>
    mailer.send(
      { key: `k${index}`, to: `r${index}@example.com`, subject: "Hi", text: "Hi" },
      AbortSignal.timeout(30_000),
    );
  const sent = await Promise.allSettled(Array.from({ length: 16 }, send));
  expect(sent.flatMap(({ reason }, index) => (reason ? [[index, reason.result.status]] : []))).toEqual([[3, "failed"]]);
  expect(inbox.messages).toHaveLength(15);
  expect(sockets.length).toBeLessThanOrEqual(6);
  await expect.poll(() => sockets.filter((socket) => !socket.destroyed)).toEqual([]);
  inbox.fault = "refuse-connection";
  await expect(send("", 0)).rejects.toMatchObject({
    message: expect.stringContaining("554"),
    result: { status: "queued" },
  });
});

test("a mailbox API is polled until the message is sent, and a lost response queues no duplicate", async () => {
  const provider = await startMailbox();
  onTestFinished(provider.close);
  provider.faults.push({ after: "drop" });
  const email = { mailbox: { url: provider.url, id: "box", from: FROM }, sendKey: provider.sendKey, gather: 1 };
  const { createRequest, listNotifications, advanceTime, waitForDelivery } = await startHarness({ policy, email });
  const request = await createRequest();
  await expect.poll(() => listNotifications(request)).toMatchObject([{ cause: expect.any(String) }]);
  await advanceTime(60_000);
  await expect
    .poll(() => listNotifications(request))
    .toMatchObject([{ status: "queued", cause: "The provider reports the message as queued." }]);
  Object.assign(provider.sends[0], { status: "failed", error: "Mailbox full" });
  await advanceTime(60_000);
  expect(await waitForDelivery(request)).toMatchObject([{ status: "failed", cause: "Mailbox full" }]);
  expect(provider.sends).toMatchObject([{ message: { to: ["ana@example.com"] } }]);
});

test.for([
  [{ email: { smtp: "smtp://127.0.0.1", from: FROM }, publicUrl: undefined }, "`email` needs `publicUrl`"],
  [{ email: { smtp: "127.0.0.1:25", from: "nobody" } }, /smtp: expected a URL.*from: expected one address/],
  [{ email: { smtp: "smtp://127.0.0.1" } }, "specify either `smtp` and `from`"],
  [{ email: { smtp: "smtp://127.0.0.1", from: FROM, replies: {} } }, "needs `imap` or `webhookSecret`"],
  [{ webhooks: [{ url: "ftp://127.0.0.1", secret: "hunter2" }] }, /url: expected an http.*secret.*expected whsec_/],
])("an invalid option fails start-up: %j", async ([options, message]) => {
  const merged = { ...createTestDatabase(), log: "silent", publicUrl: PUBLIC_URL, ...options };
  await expect(createService(merged)).rejects.toThrow(message);
});

test("the mail settings can be checked without sending anything", async () => {
  const inbox = await startInbox({ auth: { user: "u", pass: "right" } });
  onTestFinished(inbox.close);
  expect(await checkMail({ smtp: inbox.url, from: FROM })).toEqual([{ name: "SMTP" }]);
  const invalidOptions = await checkMail({ smtp: inbox.url.replace("right", "wrong"), from: FROM });
  expect(invalidOptions).toEqual([{ name: "SMTP", error: expect.stringContaining("535") }]);
  expect(inbox.messages).toEqual([]);
});
