// The list of channels. It depends only on options, so the writer can be constructed with it.
import { Problem } from "../../nodes/common/errors.js";
import type { ApprovalRequest, RequestEvent } from "../../nodes/domain/request.js";
import { ACCOUNT_CHANNEL } from "../store/access.js";
import { defineCallbackChannel } from "./callbacks.js";
import type { ChannelDefinition } from "./channel.js";
import type { EmailOptions } from "./email/options.js";
import { defineNotifierChannel } from "./event-channel.js";
import { listMentions, needsReviewer } from "./notification-text.js";
import type { Notifier, Webhook } from "./options.js";
import { createWebhookNotifier } from "./webhooks.js";

interface ChannelOptions {
  email: EmailOptions | undefined;
  webhooks: readonly Webhook[];
  notify: readonly Notifier[];
  callbackOrigins: readonly string[];
  hasBuiltInAccounts: boolean;
}

/** Lists the configured channels. One that is not configured loads no library and polls nothing. */
function listChannels({ email, webhooks, notify, callbackOrigins, hasBuiltInAccounts }: ChannelOptions) {
  const channels: ChannelDefinition[] = [...webhooks.map(createWebhookNotifier), ...notify].map(defineNotifierChannel);
  if (callbackOrigins.length) channels.push(defineCallbackChannel(callbackOrigins));
  if (email) {
    channels.push({
      name: "email",
      acceptsEvent: (request, event) => needsReviewer(request, event) || listMentions(event).length > 0,
      open: async (dependencies) => new (await import("./email/channel.js")).EmailChannel(email, dependencies),
    });
  }
  if (email && hasBuiltInAccounts) {
    channels.push({
      name: ACCOUNT_CHANNEL,
      // Its notifications are queued by account and key changes, not by request events.
      acceptsEvent: () => false,
      open: async (dependencies) =>
        (await import("./email/account-notifications.js")).createAccountChannel(email, dependencies),
    });
  }
  return channels;
}

/** Links the writer, which queues a channel's notifications, to the dispatcher that delivers them. */
export class Subscription {
  readonly name: string;
  #hasAccepted = false;

  constructor(readonly definition: ChannelDefinition) {
    this.name = definition.name;
  }

  acceptsEvent(request: ApprovalRequest, event: RequestEvent) {
    const isAccepted = this.definition.acceptsEvent(request, event);
    this.#hasAccepted ||= isAccepted;
    return isAccepted;
  }

  /** Returns whether an event was accepted since the last call. */
  consumeAcceptedFlag() {
    const hasAccepted = this.#hasAccepted;
    this.#hasAccepted = false;
    return hasAccepted;
  }
}

export function createSubscriptions(options: ChannelOptions): Subscription[] {
  const channels = listChannels(options);
  const duplicate = channels.map(({ name }) => name).find((name, index, names) => names.indexOf(name) !== index);
  if (duplicate) {
    const detail = `Two channels are named ${JSON.stringify(duplicate)}.`;
    throw new Problem("invalid_option", { detail, remedy: "Remove one channel, or set a unique `name` on each." });
  }
  return channels.map((channel) => new Subscription(channel));
}
