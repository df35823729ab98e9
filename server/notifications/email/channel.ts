// The email channel. It expands an event's notification into one per recipient, and sends each recipient's in a batch.
import type { User } from "../../../nodes/domain/schemas.js";
import { addressNotification, type OutgoingMessage, prepareMessages } from "../../store/mail.js";
import { type Notification, readNotifiedEvent } from "../../store/outbox.js";
import { readRequest } from "../../store/requests.js";
import { batchWrites } from "../batch-writes.js";
import {
  type AttemptDelivery,
  type Channel,
  type ChannelDependencies,
  createRequestDeletedError,
  DeliveryError,
} from "../channel.js";
import { listMentions } from "../notification-text.js";
import {
  type EmailOptions,
  type MailSettings,
  parseMailSettings,
  parseSingleAddress,
  requirePublicUrl,
} from "./options.js";
import { findSkipReason, findUser, selectRecipients } from "./recipients.js";
import { computeMessageKey, hashToken } from "./reply-tokens.js";
import {
  createDigestEmail,
  createDigestLink,
  createIgnoredReplyEmail,
  createRequestEmail,
  type EmailContent,
  renderEmail,
} from "./templates.js";
import { type MailTransport, openMailTransport } from "./transport.js";

/** A batch with more requests than this is sent as one digest of links. */
const MAX_SEPARATE_EMAILS = 3;

const groupNotifications = (notifications: Notification[], key: (notification: Notification) => string | null) =>
  Map.groupBy(notifications, key).values() as Iterable<[Notification, ...Notification[]]>;

export class EmailChannel implements Channel {
  readonly #settings: MailSettings;
  readonly #publicUrl: string;
  readonly #transport: MailTransport;
  readonly #prepareMessages = batchWrites((messages: OutgoingMessage[]) =>
    prepareMessages(this.dependencies.db, messages),
  );

  constructor(
    options: EmailOptions,
    private readonly dependencies: ChannelDependencies,
  ) {
    this.#settings = parseMailSettings(options);
    this.#publicUrl = requirePublicUrl(dependencies.publicUrl);
    this.#transport = openMailTransport(this.#settings);
  }

  async deliver(partition: Notification[], attemptDelivery: AttemptDelivery) {
    // Addressing replaces the row, so only a failure is recorded.
    for (const notification of partition)
      if (!notification.recipient) await attemptDelivery([notification], () => this.#expandRecipients(notification));
    const { pollStatus } = this.#transport;
    // The partition key is the recipient id, which can exist in two tenants.
    for (const notifications of groupNotifications(partition, (notification) =>
      JSON.stringify([notification.tenant, notification.providerId]),
    )) {
      const { providerId, tenant } = notifications[0];
      const addressed = notifications.filter((notification) => notification.recipient);
      if (providerId && pollStatus) await attemptDelivery(notifications, (signal) => pollStatus(providerId, signal));
      else if (addressed[0]?.recipient)
        await this.#sendBatch(addressed[0].recipient, tenant, addressed, attemptDelivery);
    }
  }

  close() {
    this.#transport.close?.();
  }

  async #loadRequest({ requestId }: Notification) {
    return (await readRequest(this.dependencies.db, requestId))?.request;
  }

  async #expandRecipients(notification: Notification) {
    const { identity, db } = this.dependencies;
    const request = await this.#loadRequest(notification);
    if (!request) throw createRequestDeletedError();
    const recipients =
      notification.event === "commented"
        ? await this.#selectMentioned(notification)
        : await selectRecipients(identity, notification, request);
    await addressNotification(db, notification, { ...recipients, gatherMs: this.#settings.gather });
  }

  async #selectMentioned(notification: Notification) {
    const notified = await readNotifiedEvent(this.dependencies.db, notification);
    const ids = notified ? listMentions(notified.event) : [];
    const users = await Promise.all(ids.map((id) => findUser(this.dependencies.identity, id, notification.tenant)));
    return { people: users.filter((user) => user !== undefined), occasion: `event ${notification.seq}` };
  }

  async #sendBatch(recipient: string, tenant: string, partition: Notification[], attemptDelivery: AttemptDelivery) {
    const { db, identity, loadRequestView } = this.dependencies;
    const publicUrl = this.#publicUrl;
    const user = await findUser(identity, recipient, tenant);
    const skipDelivery = (notifications: Notification[], error: DeliveryError) =>
      attemptDelivery(notifications, () => Promise.reject(error));
    const attemptSend = (notifications: Notification[], content: EmailContent) =>
      attemptDelivery(notifications, (signal) => this.#sendEmail(user, notifications, content, signal));

    // A request can be megabytes, so beyond the digest threshold only its link is kept.
    const entries: {
      notifications: Notification[];
      link: ReturnType<typeof createDigestLink>;
      content?: EmailContent;
    }[] = [];
    for (const group of groupNotifications(partition, (notification) => notification.requestId)) {
      const request = await this.#loadRequest(group[0]);
      if (!request) {
        await skipDelivery(group, createRequestDeletedError());
        continue;
      }
      const view = await loadRequestView(request);
      const notifications: Notification[] = [];
      for (const notification of group) {
        const skipReason = findSkipReason(notification, request, user);
        if (skipReason) await skipDelivery([notification], new DeliveryError(skipReason, { status: "skipped" }));
        else if (notification.event !== "ignored") notifications.push(notification);
        else {
          const ignored = await readNotifiedEvent(db, notification);
          await attemptSend([notification], createIgnoredReplyEmail(publicUrl, view, String(ignored?.event.facts.why)));
        }
      }
      // One email covers them all, and its link leads to the comments too.
      const { event } = notifications.find(({ event }) => event !== "commented") ?? notifications[0] ?? {};
      if (!event) continue;
      const content =
        entries.length < MAX_SEPARATE_EMAILS
          ? createRequestEmail(publicUrl, event, view, this.#settings.replies)
          : undefined;
      entries.push({ notifications, content, link: createDigestLink(publicUrl, event, view) });
    }
    if (entries.length > MAX_SEPARATE_EMAILS) {
      const notifications = entries.flatMap((entry) => entry.notifications);
      return attemptSend(notifications, createDigestEmail(entries.map(({ link }) => link)));
    }
    for (const { notifications, content } of entries) if (content) await attemptSend(notifications, content);
  }

  async #sendEmail(user: User | undefined, notifications: Notification[], content: EmailContent, signal: AbortSignal) {
    const to = parseSingleAddress(user?.email);
    if (!to) throw new DeliveryError(`${user?.id} has no usable email address.`, { status: "failed" });
    const key = computeMessageKey(notifications);
    const hash = content.token && hashToken(content.token);
    await this.#prepareMessages(
      notifications.map(({ id }, index) => ({ id, key, to, hash: index ? undefined : hash })),
    );
    await this.#transport.send(
      { key, to, isAutoReply: notifications[0]?.event === "ignored", ...renderEmail(content) },
      signal,
    );
  }
}
