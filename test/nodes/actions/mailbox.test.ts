import { allow } from "countersign";
import { mailboxClient, mailera, readMailbox, sendFromMailbox } from "countersign/actions";
import { afterAll, beforeEach, expect, test } from "vitest";
import { checkCrashOutcomes, startKit } from "../../support/kit.js";
import { startHttp } from "../../support/providers/http.js";
import { startMailbox } from "../../support/providers/mailbox.js";

const provider = await startMailbox();
afterAll(provider.close);
const { readKey, sendKey } = provider;
const mailbox = mailera({ url: `${provider.url}/`, id: "box 1", from: "help@example.com" });
const send = sendFromMailbox({ mailbox, sendKey });
const kit = await startKit({
  actions: [
    send,
    ...readMailbox({ mailbox, readKey }),
    sendFromMailbox({ name: "read_only", mailbox, sendKey: readKey }),
    sendFromMailbox({ name: "wrong_key", mailbox, sendKey: "revoked-key-0003" }),
  ],
  policy: ({ action }) => (action === "wrong_key" ? allow() : undefined),
});
const message = { to: ["Ana <ana@example.com>"], subject: "Your order", text: "It is on its way." };
const runAction = async (action = send) => kit.approve(await kit.propose(action, message));

beforeEach(() => {
  provider.firstStatus = "queued";
  provider.faults.length = 0;
});
const listSends = (request) => provider.sends.filter(({ key }) => key === request.idempotencyKey);

test("a queued send is polled across a restart, and succeeds only once it is sent", async () => {
  const request = await runAction();
  const [queued] = listSends(request);
  expect(queued).toMatchObject({
    mailbox: "box 1",
    message: { ...message, from: "help@example.com", to: ["ana@example.com"] },
  });
  expect(request).toMatchObject({ outcome: "executing", providerId: queued.id });
  await kit.restart();
  for (const [status, outcome] of [
    ["sending", "executing"],
    ["unknown", "unknown"],
    ["sent", "succeeded"],
  ]) {
    expect((await kit.thread(request)).status).toBe("waiting");
    queued.status = status;
    await kit.clock.advance("1m");
    expect((await kit.request(request)).outcome).toBe(outcome);
  }
  expect((await kit.thread(request)).status).toBe("done");
  expect((await kit.request(request)).attempts).toHaveLength(1);
});

test("a send that fails in the queue has failed, with the provider's reason", async () => {
  const request = await runAction();
  Object.assign(listSends(request)[0], { status: "failed", error: "Mailbox full" });
  expect(await kit.follow(request)).toMatchObject({ outcome: "failed", error: "Mailbox full" });
});

test.each([
  [{ after: "drop" }, "succeeded", 1],
  [{ after: { status: 502 } }, "succeeded", 1],
  [{ after: { body: "<html>" } }, "succeeded", 1],
  [{ instead: { status: 503 } }, "succeeded", 1],
  [{ instead: { status: 422 } }, "failed", 0],
])("after %j it ends as %s", async (fault, outcome, sends) => {
  provider.firstStatus = "sent";
  provider.faults.push(fault);
  const request = await kit.follow(await runAction());
  expect([request.outcome, listSends(request).length]).toEqual([outcome, sends]);
});

test("a rejected repeat leaves the first attempt unknown, and repeats stop after the idempotency window", async () => {
  provider.faults.push({ after: "drop" }, ...Array(10).fill({ instead: { status: 429 } }));
  const request = await runAction();
  await kit.clock.advance("1m");
  await kit.clock.advance("10m");
  provider.faults.length = 0;
  expect(await kit.follow(request)).toMatchObject({ outcome: "unknown" });
  expect(listSends(request)).toHaveLength(1);
});

test("the agent's tools read with the read key, which cannot send", async () => {
  provider.inbox.push({ id: "m/1", subject: "Hello" }, { id: "m2" });
  const before = provider.requests.length;
  expect((await kit.propose("list_messages", { limit: 1 })).result).toEqual({ items: [provider.inbox[0]] });
  expect((await kit.propose("get_message", { id: "m/1" })).result).toEqual(provider.inbox[0]);
  expect(await kit.propose("get_message", { id: ".." })).toMatchObject({ outcome: "failed" });
  const keys = provider.requests
    .slice(before)
    .flatMap(({ url, headers }) => (url.pathname.includes("messages") ? headers.authorization : []));
  expect(keys).toEqual([`Bearer ${readKey}`, `Bearer ${readKey}`]);
  expect(await runAction("read_only")).toMatchObject({ outcome: "failed", error: expect.stringContaining("403") });
});

test("a key that the provider echoes is not stored", async () => {
  const { error } = await kit.propose("wrong_key", message);
  expect(error).toContain("Unknown key [secret]");
});

test("another provider's paths and field names are configurable", async () => {
  const other = await startHttp(() => ({ body: { data: { ref: 9, state: "DELIVERED" } } }));
  const settings = {
    ...{ url: other.url, id: "b", from: "help@example.com", auth: { header: "x-api-key", prefix: "" } },
    ...{ paths: { send: "/v2/{mailbox}/out" }, statuses: { DELIVERED: "sent" } },
    fields: { text: "body", id: "data.ref", status: "data.state" },
  };
  const sent = await mailboxClient(settings, sendKey).send(message, { idempotencyKey: "k" }).finally(other.close);
  expect(sent).toEqual({ id: "9", status: "sent" });
  const [{ url, headers, body }] = other.requests;
  expect([url.pathname, headers["x-api-key"], JSON.parse(body).body]).toEqual(["/v2/b/out", sendKey, message.text]);
});

test("after a crash the message is sent once, with no manual step", async () => {
  provider.firstStatus = "sent";
  expect(await checkCrashOutcomes(send, { args: message, effects: () => provider.sends.length })).toEqual({
    "crash before the effect": ["succeeded", 1],
    "crash after the effect": ["succeeded", 1],
  });
});
