// Polls an IMAP folder from a stored cursor. It changes no flags, so users can read the same mailbox.
import { ImapFlow, type ImapFlowOptions } from "imapflow";
import type { Logger } from "pino";
import { fetchAccessToken, isAccessTokenAuth } from "../../../nodes/common/access-token.js";
import { computeBackoffMs } from "../../../nodes/common/backoff.js";
import { isLoopbackHost } from "../../../nodes/common/network.js";
import { toLoggableError } from "../../common/logger.js";
import { PeriodicTask } from "../../common/periodic-task.js";
import type { Db } from "../../store/db.js";
import { readImapCursor, saveImapCursor } from "../../store/mail.js";
import { MAX_MAIL_BYTES } from "../options.js";
import type { ImapSource } from "./options.js";
import { CONNECT_TIMEOUT_MS } from "./transport.js";

const POLL_INTERVAL_MS = 2000;
const MAX_MESSAGES_PER_POLL = 100;
const MAX_WAIT_MS = 60_000;
const getRetryTime = (failureCount: number) => performance.now() + computeBackoffMs(failureCount, 1000, MAX_WAIT_MS);

function toImapOptions(imap: ImapSource): Exclude<ImapSource, string> {
  const options = typeof imap === "string" ? parseImapUrl(imap) : imap;
  const { host = "localhost", port, secure = port === 993, proxy } = options;
  // A password crosses the network only encrypted, unless `doSTARTTLS` is set explicitly.
  if (secure || (isLoopbackHost(host) && !proxy)) return options;
  return { ...options, doSTARTTLS: options.doSTARTTLS ?? true };
}

function parseImapUrl(imap: string): ImapFlowOptions {
  const { protocol, hostname, port, username, password } = new URL(imap);
  const secure = protocol === "imaps:";
  const host = hostname.replace(/^\[|\]$/g, "");
  return {
    host,
    secure,
    port: Number(port) || (secure ? 993 : 143),
    doSTARTTLS: !secure && isLoopbackHost(host) ? false : undefined,
    auth: { user: decodeURIComponent(username), pass: decodeURIComponent(password) },
  };
}

/** A client cannot reconnect, so each connection needs a new one. Errors surface in the pending command. */
export async function createImapClient(imap: ImapSource) {
  const { auth, ...options } = toImapOptions(imap);
  return new ImapFlow({
    logger: false,
    disableAutoIdle: true,
    connectionTimeout: CONNECT_TIMEOUT_MS,
    socketTimeout: MAX_WAIT_MS,
    ...options,
    auth: isAccessTokenAuth(auth) ? { user: auth.user, accessToken: await fetchAccessToken(auth) } : auth,
  }).on("error", () => {});
}

export async function openMailbox(client: ImapFlow, folder: string) {
  await client.connect();
  return client.mailboxOpen(folder, { readOnly: true });
}

export class ImapReader {
  readonly #pollTask: PeriodicTask;
  #client: ImapFlow | undefined;
  #closed = false;
  #outage = { failureCount: 0, retryAt: 0, error: undefined as unknown };
  /** `retries` holds the messages up to `lastUid` that failed. The stored cursor stays before them. */
  #cursor = { name: "", lastUid: 0, retries: new Map<number, { failureCount: number; retryAt: number }>() };

  constructor(
    private readonly source: { imap: ImapSource; folder: string },
    private readonly dependencies: { db: Db; logger: Logger; receive(rawMessage: Buffer): Promise<void> },
  ) {
    this.#pollTask = new PeriodicTask("imap", POLL_INTERVAL_MS, dependencies.logger, () => this.#pollMailbox());
  }

  async #connect(): Promise<ImapFlow> {
    // Logging in every two seconds with a wrong password would get the account locked.
    if (performance.now() < this.#outage.retryAt) throw this.#outage.error;
    const { imap, folder } = this.source;
    try {
      const client = await createImapClient(imap);
      if (this.#closed) throw new Error("The service was closing.");
      this.#client = client;
      const { uidValidity } = await openMailbox(client, folder);
      const { host, auth } = toImapOptions(imap);
      const name = JSON.stringify([host, auth?.user, folder, String(uidValidity)]);
      if (name !== this.#cursor.name)
        this.#cursor = { name, lastUid: await readImapCursor(this.dependencies.db, name), retries: new Map() };
      this.#outage.failureCount = 0;
      return client.on("exists", () => this.#pollTask.runNow());
    } catch (error) {
      this.#client?.close();
      this.#outage = {
        failureCount: this.#outage.failureCount + 1,
        retryAt: getRetryTime(this.#outage.failureCount),
        error,
      };
      throw error;
    }
  }

  async #pollMailbox() {
    const client = this.#client?.usable ? this.#client : await this.#connect();
    const cursor = this.#cursor;
    await client.noop();
    // `n:*` returns the last message even if its UID is below n.
    const uids = await client.search({ uid: `${cursor.lastUid + 1}:*` }, { uid: true });
    if (!uids) {
      client.close();
      throw new Error("The IMAP folder could not be searched.");
    }
    const newUids = uids.filter((uid) => uid > cursor.lastUid).sort((a, b) => a - b);
    const retryUids = [...cursor.retries].flatMap(([uid, { retryAt }]) => (retryAt <= performance.now() ? [uid] : []));
    const batch = [...newUids, ...retryUids].slice(0, MAX_MESSAGES_PER_POLL);
    for (const uid of batch) {
      if (this.#closed) return false;
      // One byte past the limit shows that a message is too large, and the rest is never fetched.
      const message = await client.fetchOne(uid, { source: { maxLength: MAX_MAIL_BYTES + 1 } }, { uid: true });
      if (!client.usable) throw new Error("The IMAP connection was lost.");
      await this.#processMessage(uid, message ? message.source : undefined);
      cursor.lastUid = Math.max(cursor.lastUid, uid);
    }
    const completedUid = [...cursor.retries.keys()].reduce(
      (minimum, uid) => Math.min(minimum, uid - 1),
      cursor.lastUid,
    );
    if (batch.length) await saveImapCursor(this.dependencies.db, cursor.name, completedUid);
    return newUids.length > batch.length;
  }

  async #processMessage(uid: number, rawMessage: Buffer | undefined) {
    const { retries } = this.#cursor;
    try {
      if (rawMessage) await this.dependencies.receive(rawMessage);
      retries.delete(uid);
    } catch (error) {
      const failureCount = (retries.get(uid)?.failureCount ?? 0) + 1;
      if (failureCount === 1)
        this.dependencies.logger.warn(
          { uid, error: toLoggableError(error) },
          "Processing of an inbound email failed; it will be retried",
        );
      retries.set(uid, { failureCount, retryAt: getRetryTime(failureCount) });
    }
  }

  /** Does not wait for the server, whose outage must not delay the service's start. */
  start() {
    void this.#pollTask.start();
  }

  async close() {
    this.#closed = true;
    const closing = this.#pollTask.close();
    this.#client?.close();
    await closing;
  }
}
