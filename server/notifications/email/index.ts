import type { Logger } from "pino";
import { type EmailOptions, parseMailSettings } from "./options.js";
import type { ReplyDependencies } from "./replies.js";

/** Opens the sources of email replies: an IMAP poller, a webhook for `POST /v1/mail`, or both. */
export async function openEmailReplies(options: EmailOptions, dependencies: ReplyDependencies & { logger: Logger }) {
  const settings = parseMailSettings(options).replies;
  if (!settings) return undefined;
  const { imap, folder, webhookSecret: secrets } = settings;
  const { db, logger } = dependencies;
  const replies = new (await import("./replies.js")).ReplyProcessor(dependencies, settings);
  const receive = (rawMessage: Buffer) => replies.receive(rawMessage);
  return {
    imapReader: imap
      ? new (await import("./imap.js")).ImapReader({ imap, folder }, { db, logger, receive })
      : undefined,
    webhook: secrets && { secrets, receive },
  };
}
