import { allow, defineAction, deny, NotExecuted, review } from "countersign";
import { httpRequest, mailera, sendEmail, sendFromMailbox } from "countersign/actions";
import { afterAll, beforeEach, expect, test } from "vitest";
import { z } from "zod";
import { startKit } from "../support/kit.js";
import { startHttp } from "../support/providers/http.js";
import { startMailbox } from "../support/providers/mailbox.js";
import { startInbox } from "../support/smtp.js";

const inbox = await startInbox({ maxClients: 3 });
const replies = [];
const server = await startHttp(() => replies.shift() ?? {});
const mailProvider = await startMailbox();
afterAll(() => Promise.all([inbox.close(), server.close(), mailProvider.close()]));

const provider = { errors: [], keys: [], effectCount: 0, balance: 100, isDenied: false };
const pay = defineAction({
  name: "pay",
  schema: z.object({}),
  preview: () => ({ balance: provider.balance }),
  execute: (_, { idempotencyKey }) => {
    provider.keys.push(idempotencyKey);
    if (provider.errors.length) throw provider.errors.shift();
    return ++provider.effectCount;
  },
});
const lateRefusal = Promise.withResolvers();
const slow = defineAction({
  name: "slow",
  schema: z.object({}),
  timeout: 100,
  execute: (_, { attempt }) => (attempt === 1 ? lateRefusal.promise : "done"),
});
const from = "help@example.com";
const mailbox = mailera({ url: mailProvider.url, id: "box 1", from });
const kit = await startKit({
  actions: [
    pay,
    slow,
    sendEmail({ smtp: inbox.url, from }),
    sendFromMailbox({ name: "mailbox", mailbox, sendKey: mailProvider.sendKey, readKey: mailProvider.readKey }),
    httpRequest({ origins: [server.url] }),
    httpRequest({ name: "keyed", origins: [server.url], idempotent: { window: "10m" } }),
    httpRequest({ name: "read", origins: [server.url], tier: "read" }),
  ],
  policy: ({ tier }) => (provider.isDenied ? deny("Frozen") : tier === "read" ? allow() : review()),
});
const message = { to: ["ana@example.com"], subject: "Your order", text: "Shipped." };
const httpCall = { method: "POST", url: server.url };
const runAction = async (action, args = {}) => kit.approve(await kit.propose(action, args));
const createTransientError = () => new NotExecuted("Rate limited", { retry: true });
const listRecipients = () => inbox.messages.map(({ to }) => to);
const expectIntactLog = async ({ id }) =>
  expect(await kit.call("GET", `/v1/requests/${id}/record`, { as: "auditor" })).toMatchObject({ faults: [] });

beforeEach(() => {
  Object.assign(provider, { errors: [], keys: [], effectCount: 0, balance: 100, isDenied: false });
  kit.users.reviewer = { roles: ["reviewer"] };
  inbox.greylist.clear();
  inbox.release();
  for (const list of [inbox.messages, replies, server.requests]) list.length = 0;
});

test("eight messages pass a limit of three connections, each exactly once", async () => {
  const recipients = Array.from({ length: 8 }, (_, index) => `user${index}@example.com`);
  const requests = await Promise.all(recipients.map((to) => kit.propose("send_email", { ...message, to: [to] })));
  const listOutcomes = () => Promise.all(requests.map(async (request) => (await kit.request(request)).outcome));
  const listAttempts = () => Promise.all(requests.map(async (request) => (await kit.request(request)).attempts));
  inbox.fault = "hang-after-message";
  const approvals = Promise.all(requests.map((request) => kit.approve(request)));
  await expect
    .poll(async () => (await listAttempts()).filter(([first]) => first?.ending), { timeout: 20_000 })
    .toHaveLength(5);
  await expect.poll(() => inbox.hanging).toBe(3);
  inbox.release();
  await approvals;
  for (const request of requests) await kit.follow(request);
  expect(await listOutcomes()).toEqual(Array(8).fill("succeeded"));
  expect(listRecipients().flat().sort()).toEqual(recipients);
  for (const request of requests) expect((await kit.events(request)).map(({ type }) => type)).not.toContain("unknown");
});

test("a retry survives a restart, and uses the same idempotency key", async () => {
  provider.errors.push(new NotExecuted("Rate limited", { retry: { after: "1m" } }), createTransientError());
  const request = await runAction(pay);
  expect(request).toMatchObject({ outcome: "executing", error: "Rate limited" });
  await expectIntactLog(request);
  await kit.restart();
  const finished = await kit.follow(request);
  expect([finished.outcome, finished.error, finished.reason]).toEqual(["succeeded", undefined, undefined]);
  expect(provider).toMatchObject({ effectCount: 1, keys: Array(3).fill(request.idempotencyKey) });
  expect((await kit.thread(request)).status).toBe("done");
  await expectIntactLog(request);
});

test.each([
  ["the approval expires", () => kit.clock.advance("25h")],
  ["the approver loses their role", () => Object.assign(kit.users, { reviewer: { roles: [] } })],
  ["the policy denies it", () => Object.assign(provider, { isDenied: true })],
  ["the preview changes", () => Object.assign(provider, { balance: 5 })],
  ["it is cancelled", ({ id }) => kit.call("POST", `/v1/requests/${id}/cancel`, { body: {}, as: "admin" })],
  [
    "its thread is cancelled",
    ({ threadId }) => kit.call("POST", `/v1/threads/${threadId}/cancel`, { body: {}, as: "admin" }),
  ],
])("a call ends failed, with no retry, when %s", async (_name, change) => {
  provider.errors.push(new NotExecuted("Rate limited", { retry: { after: "1m" } }));
  const request = await runAction(pay);
  expect(request.outcome).toBe("executing");
  await change(request);
  expect(await kit.follow(request)).toMatchObject({
    outcome: "failed",
    error: expect.stringContaining("Rate limited"),
  });
  expect(provider.keys).toHaveLength(1);
  await expectIntactLog(request);
});

test("a transient refusal that arrives after the timeout is retried", async () => {
  const timedOut = await runAction("slow");
  expect(timedOut.outcome).toBe("unknown");
  lateRefusal.reject(createTransientError());
  await expect.poll(async () => (await kit.request(timedOut)).outcome).not.toBe("unknown");
  await expectIntactLog(timedOut);
  expect(await kit.follow(timedOut)).toMatchObject({ outcome: "succeeded" });
});

test("a retry whose outcome is unknown is not retried again", async () => {
  provider.errors.push(createTransientError(), new Error("Connection reset"));
  expect((await kit.follow(await runAction(pay))).outcome).toBe("unknown");
  expect(provider.keys).toHaveLength(2);
});

test("a greylisted recipient is retried, and the accepted one gets no second copy", async () => {
  inbox.greylist.add("ben@example.com");
  const request = await runAction("send_email", { ...message, cc: ["ben@example.com"] });
  await kit.clock.advance("5m");
  await expectIntactLog(request);
  inbox.greylist.clear();
  expect(await kit.follow(request)).toMatchObject({
    outcome: "succeeded",
    result: { accepted: ["ana@example.com", "ben@example.com"], rejected: [] },
  });
  expect(listRecipients()).toEqual([["ana@example.com"], ["ben@example.com"]]);
  await expectIntactLog(request);
});

test("a greylisted recipient with an internationalized address is retried alone", async () => {
  const address = "zoë@bücher.example";
  inbox.greylist.add(address);
  const request = await runAction("send_email", { ...message, cc: [address] });
  inbox.greylist.clear();
  const { outcome } = await kit.follow(request);
  expect([outcome, listRecipients()]).toEqual(["succeeded", [["ana@example.com"], [address]]]);
});

test("a message that reached some recipients ends partial when the approval expires", async () => {
  inbox.greylist.add("ben@example.com");
  const request = await runAction("send_email", { ...message, cc: ["ben@example.com"] });
  await kit.clock.advance("5m");
  await kit.clock.advance("25h");
  expect(await kit.request(request)).toMatchObject({
    outcome: "partial",
    result: { accepted: ["ana@example.com"], rejected: ["ben@example.com"] },
  });
  expect(listRecipients()).toEqual([["ana@example.com"]]);
  await expectIntactLog(request);
});

test("an HTTP 429 is retried only after its Retry-After", async () => {
  replies.push({ status: 429, headers: { "retry-after": "3600" } });
  const request = await runAction("http_request", httpCall);
  await kit.clock.advance("55m");
  expect(server.requests).toHaveLength(1);
  await kit.clock.advance("6m");
  await expect
    .poll(async () => [(await kit.request(request)).outcome, server.requests.length])
    .toEqual(["succeeded", 2]);
});

test("the idempotency window starts at the first attempt that may have had an effect", async () => {
  replies.push({ status: 429, headers: { "retry-after": "3600" } }, "drop");
  const request = await runAction("keyed", httpCall);
  await kit.clock.advance("61m");
  expect([(await kit.follow(request)).outcome, server.requests.length]).toEqual(["succeeded", 3]);
});

test("a read that the policy allowed fails at once", async () => {
  replies.push({ status: 429 });
  expect((await kit.propose("read", httpCall)).outcome).toBe("failed");
});

test("a mailbox API's 429 is retried", async () => {
  mailProvider.firstStatus = "sent";
  mailProvider.faults.push({ instead: { status: 429 } });
  expect((await kit.follow(await runAction("mailbox", message))).outcome).toBe("succeeded");
  expect(mailProvider.sends).toHaveLength(1);
});
