import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { simpleParser } from "mailparser";
import { SMTPServer, type SMTPServerDataStream, type SMTPServerEnvelope } from "smtp-server";
import type { Mail } from "./data.js";

export const NOTIFICATION_SENDER = "approvals@example.com";

/** Starts a loopback SMTP server that relays nothing. It acknowledges a message after `storeMail` resolves. */
export async function startInbox(storeMail: (mail: Mail) => Promise<unknown>) {
  async function receive(stream: SMTPServerDataStream, { mailFrom, rcptTo }: SMTPServerEnvelope) {
    const { subject = "", text = "" } = await simpleParser(stream, { skipTextToHtml: true });
    const from = mailFrom ? mailFrom.address : "";
    const to = rcptTo.map(({ address }) => address);
    await storeMail({
      from,
      to,
      subject,
      text,
      isNotification: from === NOTIFICATION_SENDER,
      receivedAt: new Date().toISOString(),
    });
  }
  const server = new SMTPServer({
    disabledCommands: ["STARTTLS", "AUTH"],
    disableReverseLookup: true,
    onData: (stream, { envelope }, done) => void receive(stream, envelope).then(() => done(), done),
  });
  // Ignores connection errors caused by clients.
  server.on("error", () => {});
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `smtp://127.0.0.1:${(server.server.address() as AddressInfo).port}`;
}
