import { once } from "node:events";
import { connect, createServer } from "node:net";
import { mailera, sendEmail, sendFromMailbox } from "countersign/actions";
import { afterAll, describe, expect, test } from "vitest";
import { createImapClient } from "../../../server/notifications/email/imap.js";
import { openMailTransport } from "../../../server/notifications/email/transport.js";
import { startKit } from "../../support/kit.js";
import { startInbox } from "../../support/smtp.js";

const inbox = await startInbox({ auth: { user: "desk", pass: "secret" } });
afterAll(inbox.close);
const from = "help@example.com";
const message = { to: ["ana@example.com"], subject: "Refund", text: "We refund 500." };

/** Options that name a remote host, and connect to the local server, which offers no STARTTLS. */
const createRemoteSmtp = (query = "") => ({
  url: `smtp://desk:secret@mail.example.test:587${query}`,
  getSocket: (_options, done) => {
    const connection = connect(inbox.port, "127.0.0.1", () => done(null, { connection }));
  },
});
const kit = await startKit({
  actions: [
    sendEmail({ name: "smtp", smtp: inbox.url, from }),
    sendFromMailbox({ name: "mailbox", mailbox: mailera({ url: "http://127.0.0.1", id: "a", from }), sendKey: "key" }),
    sendEmail({ name: "remote", smtp: createRemoteSmtp(), from }),
    sendEmail({ name: "plaintext", smtp: createRemoteSmtp("?requireTLS=false"), from }),
  ],
});

describe.each(["smtp", "mailbox"])("an edit of a message with text and html, by %s", (action) => {
  const editMessage = async (changes) => {
    const request = await kit.propose(action, { ...message, html: "<p>We refund 500.</p>" });
    return kit.edit(request, { ...request.args, ...changes });
  };

  test("removes html when only text changes", async () => {
    const { args, display } = await editMessage({ text: "We refund 50." });
    expect([args.text, args.html, display.view.html]).toEqual(["We refund 50.", undefined, undefined]);
  });

  test("is refused when only html changes", async () => {
    await expect(editMessage({ html: "<p>We refund 50.</p>" })).rejects.toThrow(/html was edited, but text was not/);
  });

  test("keeps html when both change, or neither", async () => {
    expect((await editMessage({ text: "50", html: "<p>50</p>" })).args.html).toBe("<p>50</p>");
    expect((await editMessage({ subject: "Your refund" })).args.html).toBe("<p>We refund 500.</p>");
  });
});

describe("a remote server that offers no STARTTLS", () => {
  test("gets no message from sendEmail, unless requireTLS is false", async () => {
    const refused = await kit.approve(await kit.propose("remote", message));
    expect(refused).toMatchObject({ outcome: "failed", error: expect.stringContaining("STARTTLS") });
    expect(inbox.messages).toEqual([]);
    expect((await kit.approve(await kit.propose("plaintext", message))).outcome).toBe("succeeded");
  });

  test("gets no notification", async () => {
    const mailer = openMailTransport({ smtp: createRemoteSmtp(), from });
    const notification = { ...message, key: "key", to: "ana@example.com", html: "", isAutoReply: false };
    await expect(mailer.send(notification, AbortSignal.timeout(10_000))).rejects.toThrow(/STARTTLS/);
    mailer.close();
  });

  test("gets no IMAP password", async () => {
    let received = "";
    const server = createServer((socket) => {
      socket.on("error", () => {}).write("* OK [CAPABILITY IMAP4rev1] Ready\r\n");
      socket.on("data", (line) => {
        received += line;
        socket.write(`* CAPABILITY IMAP4rev1\r\n${String(line).split(" ")[0]} OK Done\r\n`);
      });
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    // `tls` is merged into the socket's options, so no name is resolved.
    const address = { host: "mail.example.test", port: server.address().port, tls: { host: "127.0.0.1" } };
    const client = await createImapClient({ ...address, secure: false, auth: { user: "desk", pass: "secret" } });
    await expect(client.connect()).rejects.toThrow(/STARTTLS/);
    client.close();
    server.close();
    expect(received).not.toContain("secret");
  });
});
