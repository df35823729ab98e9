import { once } from "node:events";
import { SMTPServer } from "smtp-server";
import { expect, onTestFinished, test } from "vitest";
import { checkMailServers } from "../../../server/cli/doctor.js";
import { checkMail } from "../../../server/notifications/email/check.js";
import { startDovecot } from "./dovecot.js";
import { FROM, startHarness } from "./support.js";

const USER = "approvals@example.com";

async function startOAuthSmtpServer() {
  const tokens = [];
  const server = new SMTPServer({
    authMethods: ["XOAUTH2"],
    allowInsecureAuth: true,
    disabledCommands: ["STARTTLS"],
    closeTimeout: 100,
    onAuth({ accessToken }, _session, callback) {
      tokens.push(accessToken);
      callback(null, { user: USER });
    },
    onData: (stream, _session, callback) => stream.on("end", callback).resume(),
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return { tokens, address: { host: "127.0.0.1", port: server.server.address().port } };
}

test("each SMTP login calls accessToken", async () => {
  const { tokens, address } = await startOAuthSmtpServer();
  let callCount = 0;
  const smtp = { ...address, maxMessages: 1, auth: { user: USER, accessToken: async () => `token-${++callCount}` } };
  const harness = await startHarness({ email: { smtp, from: FROM, gather: 1 } });
  const notifications = await harness.waitForDelivery(await harness.createRequest());
  expect(notifications.map(({ status }) => status)).toEqual(["sent", "sent", "sent"]);
  expect(tokens.toSorted()).toEqual(["token-1", "token-2", "token-3"]);
});

test("the IMAP reader gets a new token after a refused one, and doctor reports failures and the DKIM rule", async () => {
  const dovecot = await startDovecot({ password: "valid-token" });
  onTestFinished(dovecot.close);
  const { address: smtp } = await startOAuthSmtpServer();
  const buildOptions = (accessToken) => {
    const imap = { host: "127.0.0.1", port: Number(new URL(dovecot.url).port), auth: { user: USER, accessToken } };
    return { smtp, from: FROM, replies: { imap } };
  };
  const tokens = ["expired-token", "valid-token"];
  await dovecot.deliver("Subject: Hello\r\n\r\nHello\r\n");
  const { parts } = await startHarness({ email: buildOptions(async () => tokens.shift()) });
  await expect.poll(() => parts.db.query("select uid from {schema}.mail_cursors")).toEqual([{ uid: "1" }]);

  expect(await checkMailServers({ email: buildOptions(() => "valid-token") })).toMatchObject([
    { level: "ok" },
    { level: "ok" },
    { detail: expect.stringMatching(/DKIM.*Microsoft 365/) },
  ]);
  expect(await checkMail(buildOptions(() => ({ token: "valid-token" })))).toContainEqual({
    name: "IMAP",
    error: "auth.accessToken must return a non-empty string, but returned object.",
  });
});
