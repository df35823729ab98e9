// Applies email replies as decisions. Processing is idempotent, even after a partial attempt.

import { Problem } from "../../../nodes/common/errors.js";
import { hasVoted, mayDecide } from "../../../nodes/domain/quorum.js";
import type { ApprovalRequest } from "../../../nodes/domain/request.js";
import { applyEvent, toTransition } from "../../../nodes/domain/transition.js";
import type { Identity } from "../../auth/identity.js";
import type { Runner } from "../../runner/runner.js";
import type { RequestService } from "../../services/requests/request-service.js";
import type { Clock } from "../../store/clock.js";
import type { Db } from "../../store/db.js";
import {
  findRepliedNotification,
  markBounced,
  markReplyProcessed,
  queueAutoReply,
  type RepliedNotification,
} from "../../store/mail.js";
import { readEvents, readRequest } from "../../store/requests.js";
import type { Thread } from "../../store/types.js";
import { sanitizeCause } from "../dispatcher.js";
import { MAX_MAIL_BYTES } from "../options.js";
import { readAddressee, readDecision, readDenialReason } from "./decision.js";
import { extractSignedMessage } from "./dkim.js";
import { type MailHeaders, parseBounce, parseHeaders } from "./incoming.js";
import { parseSingleAddress, type ReplySettings } from "./options.js";
import { findUser } from "./recipients.js";
import { hashToken } from "./reply-tokens.js";

/** Why a reply was ignored, by reason code. The text goes into the audit log and the auto-reply. */
const IGNORE_REASONS = {
  automatic: "It was automatic mail.",
  possibly_automatic:
    "It had the header X-Auto-Response-Suppress: All, which marks automatic mail. Decide on the request's page.",
  other_sender: "It did not come from the address of the reviewer whom the notification was for.",
  no_right: "The reviewer may no longer decide this request.",
  no_token: "That notification cannot be decided by reply, or the code in its subject was changed.",
  too_large: "It was larger than 2 MB.",
  unproved: "Its sender could not be proved: it needs a whole DKIM signature from the sender's own domain.",
  not_addressed: "It was not addressed to this service in To or Cc.",
  unsigned_recipient:
    "It could have been written to someone else, since the sender's server does not sign To. Use the notification's buttons.",
  forwarded: "It was a forward, and not a reply.",
  unclear: "Its first line was not a decision alone. Reply to the notification with one of the words that it gives.",
  conditional:
    "It had text besides the decision and a signature, which could be a condition. Reply with the word alone, or edit the request on its page.",
  spent: "That notification has already been used for a vote.",
  stale_version: "The request has changed since that notification.",
  expired: "The deadline had passed.",
  already_decided: "The request had already ended or been decided.",
};
type IgnoreReason = keyof typeof IGNORE_REASONS;

/** An auto-reply to these could cause a mail loop, or disclose the request to an unauthorized sender. */
const NO_AUTO_REPLY_REASONS: IgnoreReason[] = ["automatic", "other_sender", "no_right"];

export interface ReplyDependencies {
  db: Db;
  clock: Clock;
  identity: Identity;
  requests: RequestService;
  createLedger: Runner["createLedger"];
}

export class ReplyProcessor {
  constructor(
    private readonly dependencies: ReplyDependencies,
    private readonly settings: ReplySettings,
  ) {}

  /** Throws only if the message should be retried. */
  async receive(rawMessage: Buffer): Promise<void> {
    const { db } = this.dependencies;
    const headers = await parseHeaders(rawMessage);
    if (headers?.isDeliveryReport) {
      const bounce = await parseBounce(rawMessage, headers);
      const key = bounce?.key ?? headers.key;
      if (bounce && key) await markBounced(db, key, sanitizeCause(bounce.cause));
      return;
    }
    if (!headers?.token && !headers?.key) return;
    const hash = headers.token && hashToken(headers.token);
    const notification = await findRepliedNotification(db, { hash, key: headers.key, digest: headers.digest });
    // A reply to an auto-reply is dropped, which ends a loop with an autoresponder that sets no identifying header.
    if (!notification || notification.handled || notification.event === "ignored") return;
    const stored = await readRequest(db, notification.requestId);
    if (!stored) return;
    const reason = await this.#applyDecision(
      rawMessage,
      headers,
      notification,
      await this.dependencies.requests.refreshVotes(stored.request),
    );
    if (reason) await this.#recordIgnoredReply(notification, reason, stored);
    await markReplyProcessed(db, notification, headers.digest, reason ? undefined : hash);
  }

  async #applyDecision(
    rawMessage: Buffer,
    headers: MailHeaders,
    notification: RepliedNotification,
    request: ApprovalRequest,
  ): Promise<IgnoreReason | undefined> {
    if (headers.isAutomatic) return "automatic";
    const user = await findUser(this.dependencies.identity, notification.recipient ?? "", notification.tenant);
    if (!user) return "no_right";
    const address = parseSingleAddress(user.email).toLowerCase();
    if (!address || headers.from !== address) return "other_sender";
    if (!mayDecide(user, request)) return "no_right";
    if (!notification.token) return "no_token";
    if (rawMessage.length > MAX_MAIL_BYTES) return "too_large";

    const signedMessage = await extractSignedMessage(rawMessage, address.split("@")[1] ?? "", this.settings.resolver);
    if (signedMessage === "temperror" && request.status === "pending") {
      const detail = "The sender's DKIM key could not be looked up.";
      throw new Problem("dns_unavailable", { status: 503, detail, remedy: "Submit the message again later." });
    }
    if (!Buffer.isBuffer(signedMessage)) return "unproved";
    const signedHeaders = await parseHeaders(signedMessage);
    if (signedHeaders?.from !== address || signedHeaders.token !== headers.token) return "unproved";
    const decision = await readDecision(signedMessage, this.settings);
    if (decision !== "approve" && decision !== "deny") return headers.mayBeAutomatic ? "automatic" : decision;
    if (headers.mayBeAutomatic) return "possibly_automatic";
    // Otherwise a third party who received the reviewer's signed "approve" could replay it to the service.
    const serviceAddresses = [this.settings.address, this.settings.sender].map((candidate) => candidate.toLowerCase());
    const isAddressedToService = ({ recipients }: MailHeaders) =>
      recipients.some((candidate) => serviceAddresses.includes(candidate));
    if (!isAddressedToService(headers)) return "not_addressed";
    if (
      !isAddressedToService(signedHeaders) &&
      !serviceAddresses.includes((await readAddressee(signedMessage, address)) ?? "")
    )
      return "unsigned_recipient";
    // A copy of a reply must not cast again a vote that has since been voided.
    const isVoteVoided = notification.version === request.current.number && !hasVoted(request, user);
    if (decision === "approve" && notification.token === "spent" && request.status === "pending" && isVoteVoided)
      return "spent";

    const reason = decision === "deny" ? await readDenialReason(signedMessage, this.settings) : undefined;
    try {
      const body = { decision, reason, version: notification.version, digest: request.digest };
      await this.dependencies.requests.decide({ user, channel: "email" }, request.id, body);
      return undefined;
    } catch (error) {
      if (!(error instanceof Problem) || error.status >= 500) throw error;
      return error.code in IGNORE_REASONS ? (error.code as IgnoreReason) : "no_right";
    }
  }

  /** Records one event and one auto-reply per reviewer, version and reason, so a flood of email adds no rows. */
  async #recordIgnoredReply(
    notification: RepliedNotification,
    reason: IgnoreReason,
    { request, thread }: { request: ApprovalRequest; thread: Thread },
  ) {
    const { db, clock } = this.dependencies;
    const facts = { channel: "email", reviewer: notification.recipient, noticeVersion: notification.version, reason };
    let seq = 0;
    await this.dependencies.createLedger(thread).update(request, async (latest) => {
      const existingEvent = (await readEvents(db, latest.id)).find(
        (event) => event.type === "ignored" && Object.entries(facts).every(([key, fact]) => event.facts[key] === fact),
      );
      seq = existingEvent?.seq ?? latest.seq + 1;
      const eventInput = {
        type: "ignored",
        at: clock.now(),
        facts: { ...facts, why: IGNORE_REASONS[reason] },
      } as const;
      return existingEvent ? toTransition(latest) : applyEvent(latest, {}, eventInput);
    });
    if (!NO_AUTO_REPLY_REASONS.includes(reason)) await queueAutoReply(db, notification, seq);
  }
}
