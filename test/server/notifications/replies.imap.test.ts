import { review } from "countersign";
import { ImapFlow } from "imapflow";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { checkMail } from "../../../server/notifications/email/check.js";
import { startDovecot } from "./dovecot.js";
import { buildReply, resolver, signMessage } from "./mailer.js";
import { FROM, startMailHarness } from "./support.js";

let dovecot: Awaited<ReturnType<typeof startDovecot>>;
beforeAll(async () => {
  dovecot = await startDovecot();
});
afterAll(() => dovecot.close());

const policy = () => review({ users: ["ana"] });

test("a signed reply causes one effect, despite spam, a DNS outage and a restart", async () => {
  const replies = { imap: dovecot.url, resolver };
  const first = await startMailHarness({ policy, email: { replies } });
  const [immediate, deferred] = await Promise.all([
    first.createRequest({ cents: 1 }),
    first.createRequest({ cents: 2 }),
  ]);
  const approval = await signMessage(await buildReply(await first.waitForMessage(immediate), "Approve"));
  await dovecot.deliver("Subject: Offers\r\n\r\napprove\r\n");
  await dovecot.deliver(
    await buildReply(await first.waitForMessage(immediate), `approve\n${"word ".repeat(1_000_000)}`),
  );
  await dovecot.deliver(
    await signMessage(await buildReply(await first.waitForMessage(deferred), "approve"), { selector: "down" }),
  );
  await dovecot.deliver(approval);
  await first.until(immediate, { outcome: "succeeded", decided: { by: "ana", channel: "email" } });
  expect(first.refund.effects).toEqual([{ cents: 1 }]);
  expect(await first.read(deferred)).toMatchObject({ status: "pending" });
  const events = await first.events(immediate);
  expect(events[1]).toMatchObject({ type: "ignored", facts: { reason: "too_large" } });
  await first.service.close();

  await dovecot.deliver(approval);
  const fixedReplies = { ...replies, resolver: (name) => resolver(name.replace("down", "mail")) };
  const second = await startMailHarness({ policy, email: { replies: fixedReplies }, stored: first.stored });
  await second.until(deferred, { outcome: "succeeded" });
  await expect.poll(() => second.parts.db.query("select uid from {schema}.mail_cursors")).toEqual([{ uid: "5" }]);
  expect(second.refund.effects).toEqual([{ cents: 2 }]);
  expect(await second.events(immediate)).toEqual(events);
});

test("polling resumes after a lost connection, and restarts from the first UID of a recreated IMAP folder", async () => {
  await dovecot.client.mailboxCreate("Replies");
  const options = { policy, email: { replies: { imap: dovecot.url, folder: "Replies", resolver } } };
  const connect = vi.spyOn(ImapFlow.prototype, "connect");
  const harness = await startMailHarness(options);
  const requests = await Promise.all([harness.createRequest(), harness.createRequest(), harness.createRequest()]);
  const denials = await Promise.all(
    requests.map(async (item) => signMessage(await buildReply(await harness.waitForMessage(item), "deny"))),
  );
  for (const index of [0, 1]) {
    await dovecot.deliver(denials[index], "Replies");
    await harness.until(requests[index], { status: "denied" });
    connect.mock.contexts.at(-1).socket.destroy(new Error("Connection lost"));
  }
  await harness.service.close();

  await dovecot.client.mailboxRename("Replies", "Old");
  await dovecot.client.mailboxCreate("Replies");
  await dovecot.deliver(denials[2], "Replies");
  await (await startMailHarness({ ...options, stored: harness.stored })).until(requests[2], { status: "denied" });
});

test("a wrong password blocks neither start-up nor notifications, and checkMail reports it", async () => {
  const replies = { imap: dovecot.url.replace("p%40ss", "wrong"), resolver };
  const { createRequest, waitForMessage, inbox } = await startMailHarness({ policy, email: { replies } });
  await waitForMessage(await createRequest());
  const checkImap = (imap) => checkMail({ smtp: inbox.url, from: FROM, replies: { imap } });
  expect(await checkImap(dovecot.url)).toEqual([{ name: "SMTP" }, { name: "IMAP" }]);
  expect((await checkImap(replies.imap))[1].error).toMatch(/refused the login/);
});
