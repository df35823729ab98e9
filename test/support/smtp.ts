// A real SMTP server on loopback that records the messages it accepts, and fails on demand.
import { EventEmitter, once } from "node:events";
import type { AddressInfo, Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { type ParsedMail, simpleParser } from "mailparser";
import { SMTPServer, type SMTPServerSession } from "smtp-server";

export interface ReceivedMessage {
  /** The envelope: the actual sender and recipients, regardless of the headers. */
  from: string;
  to: string[];
  subject: string | undefined;
  text: string | undefined;
  raw: Buffer;
  parsed: ParsedMail;
}

/** With the last two the message is stored but never acknowledged. `release()` ends a hang. */
export type SmtpFault =
  | "refuse-connection"
  | "refuse-message"
  | "drop-at-greeting"
  | "drop-at-recipient"
  | "hang-at-recipient"
  | "drop-after-message"
  | "hang-after-message";

const createSmtpError = (responseCode: number, text: string) => Object.assign(new Error(text), { responseCode });

export async function startInbox({
  auth,
  maxClients,
}: {
  auth?: { user: string; pass: string };
  maxClients?: number;
} = {}) {
  const sockets = new Map<number | undefined, Socket>();
  const dropConnection = (session: SMTPServerSession) => sockets.get(session.remotePort)?.destroy();
  const changes = new EventEmitter().setMaxListeners(0);
  const blockedCallbacks: (() => void)[] = [];

  const server = new SMTPServer({
    disabledCommands: auth ? ["STARTTLS"] : ["STARTTLS", "AUTH"],
    maxClients,
    allowInsecureAuth: true,
    disableReverseLookup: true,
    onAuth: ({ username, password }, _session, done) =>
      username === auth?.user && password === auth?.pass
        ? done(null, { user: username })
        : done(createSmtpError(535, "No")),
    onConnect(session, done) {
      if (inbox.fault === "drop-at-greeting") return dropConnection(session);
      done(inbox.fault === "refuse-connection" ? createSmtpError(554, "Not accepting mail") : undefined);
    },
    onRcptTo({ address }, session, done) {
      if (inbox.fault === "drop-at-recipient") return dropConnection(session);
      if (inbox.fault === "hang-at-recipient") return blockedCallbacks.push(done);
      if (inbox.greylist.has(address)) return done(createSmtpError(451, "Greylisted"));
      done(inbox.refuse.has(address) ? createSmtpError(550, "No such user") : undefined);
    },
    async onData(stream, session, done) {
      const { mailFrom, rcptTo } = session.envelope;
      const raw = await buffer(stream).catch(() => undefined);
      if (!raw) return;
      const { fault } = inbox;
      if (fault === "refuse-message") return done(createSmtpError(554, "Message refused"));
      const parsed = await simpleParser(raw);
      const envelope = { from: mailFrom ? mailFrom.address : "", to: rcptTo.map(({ address }) => address) };
      inbox.messages.push({ ...envelope, subject: parsed.subject, text: parsed.text, raw, parsed });
      changes.emit("message");
      if (fault === "drop-after-message") return dropConnection(session);
      return fault === "hang-after-message" ? blockedCallbacks.push(done) : done();
    },
  });
  // A sender that is killed resets its connection, which the server reports as an error.
  server.on("error", () => {});
  server.server.on("connection", (socket: Socket) => {
    const { remotePort } = socket;
    sockets.set(remotePort, socket);
    socket.on("close", () => sockets.delete(remotePort));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.server.address() as AddressInfo;

  const inbox = {
    port,
    url: `smtp://${auth ? `${encodeURIComponent(auth.user)}:${encodeURIComponent(auth.pass)}@` : ""}127.0.0.1:${port}`,
    messages: [] as ReceivedMessage[],
    /** Applies until it is set to `undefined`. */
    fault: undefined as SmtpFault | undefined,
    /** Recipients that get a 550. */
    refuse: new Set<string>(),
    /** Recipients that get a 451. */
    greylist: new Set<string>(),
    /** The count of senders blocked since the last `release()`. */
    get hanging() {
      return blockedCallbacks.length;
    },
    /** Clears the fault and responds to the blocked senders. */
    release() {
      inbox.fault = undefined;
      for (const done of blockedCallbacks.splice(0)) done();
    },
    /** Waits until at least `count` messages have arrived, and returns them all. */
    async received(count = 1, timeoutMs = 30_000) {
      const signal = AbortSignal.timeout(timeoutMs);
      while (inbox.messages.length < count) await once(changes, "message", { signal });
      return inbox.messages;
    },
    async close() {
      const closed = new Promise<void>((resolve) => server.server.close(() => resolve()));
      for (const socket of sockets.values()) socket.destroy();
      await closed;
    },
  };
  return inbox;
}

export type Inbox = Awaited<ReturnType<typeof startInbox>>;
