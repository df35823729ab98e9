import { hash } from "node:crypto";
import { sendEmail } from "countersign/actions";
import { afterAll, beforeEach, expect, test } from "vitest";
import { checkCrashOutcomes, startKit } from "../../support/kit.js";
import { reserveClosedPort } from "../../support/providers/closed-port.js";
import { startInbox } from "../../support/smtp.js";

const auth = { user: "desk", pass: "s3cret-pa55" };
const inbox = await startInbox({ auth });
afterAll(inbox.close);

const files = new Map();
const from = "Support <help@example.com>";
const send = sendEmail({ smtp: inbox.url, from, attachments: (id) => files.get(id) });
const kit = await startKit({
  actions: [
    send,
    sendEmail({ name: "hasty", smtp: inbox.url, from, timeout: "1s" }),
    sendEmail({ name: "offline", smtp: `smtp://127.0.0.1:${await reserveClosedPort()}`, from }),
    sendEmail({
      name: "locked_out",
      smtp: { host: "127.0.0.1", port: inbox.port, auth: { ...auth, pass: "no" } },
      from,
    }),
  ],
});
const message = { to: ["ana@example.com"], subject: "Your order", text: "It is on its way." };
const runAction = async (args = {}, action = "send_email") =>
  kit.approve(await kit.propose(action, { ...message, ...args }));

beforeEach(() => {
  inbox.release();
  inbox.refuse.clear();
  inbox.messages.length = 0;
  files.set("f1", { name: "invoice.txt", content: "Total: 20" });
});

test("the displayed message is delivered, and the password is not stored", async () => {
  const request = await kit.propose(send, {
    to: [" Ana <ana@EXAMPLE.com>, ben@bücher.example"],
    bcc: ["mailto:audit@example.com\r\n"],
    subject: "Grüße =?utf-8?q?x?=",
    text: "Line one\n.\nLine three",
    attachments: ["f1"],
  });
  const to = ["ana@example.com", "ben@xn--bcher-kva.example"];
  const attachments = [{ name: "invoice.txt", size: 9, sha256: hash("sha256", "Total: 20") }];
  expect(request.display.view).toMatchObject({ kind: "message", from, to, bcc: ["audit@example.com"], attachments });
  expect(inbox.messages).toEqual([]);

  const sent = await kit.approve(request);
  const [mail, ...others] = inbox.messages;
  expect(others).toEqual([]);
  expect(sent).toMatchObject({ outcome: "succeeded", providerId: mail.parsed.messageId });
  expect(mail).toMatchObject({ from: "help@example.com", subject: request.args.subject, text: request.args.text });
  // The test server turns domains back into Unicode.
  expect(mail.to).toEqual(["ana@example.com", "ben@bücher.example", "audit@example.com"]);
  expect(String(mail.raw)).not.toContain("audit@");
  expect(String(mail.parsed.attachments[0].content)).toBe("Total: 20");
  expect(JSON.stringify([sent, await kit.events(sent), await kit.thread(sent)])).not.toContain(auth.pass);
});

test.each([
  [{ to: ["boss@example.com <x@else.test>"] }, /to\.0 is not a plain/],
  [{ to: ["ana@example.com\r\nBcc: x@else.test"] }, /to\.0: must be one line/],
  [{ cc: ["x%else.test@example.com"] }, /cc\.0 is not a plain/],
  [{ to: ["ana:lima@example.com"] }, /to\.0 is not a plain/],
  [{ to: [] }, /to:/],
  [{ subject: "Hi\r\nBcc: x@else.test" }, /subject: must be one line/],
  [{ text: { path: "notes.txt" } }, /text:/],
  [{ from: "boss@example.com" }, /from/],
  [{ headers: { Bcc: "x@else.test" } }, /headers/],
  [{ attachments: [{ path: "notes.txt" }] }, /attachments\.0/],
  [{ attachments: ["f2"] }, /no attachment with the id "f2"/],
])("%j is rejected before review", async (args, expectedMessage) => {
  await expect(kit.propose(send, { ...message, ...args })).rejects.toThrow(expectedMessage);
});

test("an attachment that changed after it was shown is not sent", async () => {
  const request = await kit.propose(send, { ...message, attachments: ["f1"] });
  files.set("f1", { name: "invoice.txt", content: "Total: 90" });
  expect(await kit.approve(request)).toMatchObject({ outcome: "failed", error: expect.stringContaining("changed") });
  expect(inbox.messages).toEqual([]);
});

test("an edit goes to the new recipient only, with the attachment", async () => {
  const request = await kit.propose(send, { ...message, attachments: ["f1"] });
  await kit.approve(await kit.edit(request, { ...request.args, to: ["ben@example.com"] }));
  expect(inbox.messages.map(({ to, parsed }) => [to, parsed.attachments.length])).toEqual([[["ben@example.com"], 1]]);
});

test.each([
  ["refuse-connection", "failed", 0],
  ["refuse-message", "failed", 0],
  ["drop-at-recipient", "unknown", 0],
  ["drop-after-message", "unknown", 1],
])("%s is %s, and is never sent again", async (fault, outcome, copies) => {
  inbox.fault = fault;
  const request = await runAction();
  inbox.fault = undefined;
  await kit.clock.advance("1h");
  expect(await kit.request(request)).toMatchObject({ outcome, attempts: [{}] });
  expect(inbox.messages).toHaveLength(copies);
});

test.each([
  ["offline", "executing", expect.stringContaining("ECONNREFUSED")],
  ["locked_out", "failed", "The server refused the login (535)."],
])("%s is %s after its first attempt", async (action, outcome, error) => {
  expect(await runAction({}, action)).toMatchObject({ outcome, error });
});

test("the outcome is partial if some recipients are rejected, and failed if all are", async () => {
  inbox.refuse.add("ben@example.com");
  expect(await runAction({ cc: ["ben@example.com"] })).toMatchObject({
    outcome: "partial",
    result: { accepted: ["ana@example.com"], rejected: ["ben@example.com"] },
  });
  expect(await runAction({ to: ["ben@example.com"] })).toMatchObject({ outcome: "failed" });
  expect(inbox.messages.map(({ to }) => to)).toEqual([["ana@example.com"]]);
});

test("a server timeout leaves the outcome unknown", async () => {
  inbox.fault = "hang-after-message";
  expect(await runAction({}, "hasty")).toMatchObject({ outcome: "unknown" });
});

test("a crash never sends twice, and a person settles the unknown outcome", async () => {
  expect(await checkCrashOutcomes(send, { args: message, effects: () => inbox.messages.length })).toEqual({
    "crash before the effect": ["unknown", 0],
    "crash after the effect": ["unknown", 1],
  });
});

test("an invalid option is reported by name", () => {
  expect(() => sendEmail({ smtp: "mail.example.com", from })).toThrow(/smtp: expected a URL/);
  expect(() => sendEmail({ smtp: "smtp://desk:p@ss#word@127.0.0.1", from })).toThrow(/smtp: in a password/);
  expect(() => sendEmail({ smtp: inbox.url, from: "Support" })).toThrow(/from: expected one address/);
});
