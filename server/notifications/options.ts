import { z } from "zod";
import { parseHttpUrl } from "../../nodes/common/http-client.js";
import { isPlainObject, MB } from "../../nodes/common/json.js";
import { functionSchema } from "../../nodes/common/options.js";
import { Name } from "../../nodes/domain/schemas.js";
import { type NotificationPayload, NotifiedEventType } from "../common/schemas/notifications.js";
import type { EmailOptions } from "./email/options.js";
import { signingSecretsSchema } from "./signing-secrets.js";

export const MAX_MAIL_BYTES = 2 * MB;

export interface Delivery {
  /** Stable across attempts, so that a receiver can deduplicate. */
  id: string;
  signal: AbortSignal;
  /** Whether a user requested this resend. */
  resent: boolean;
}

export type Send = (payload: NotificationPayload, delivery: Delivery) => unknown;

export const endpointUrlSchema = z
  .string()
  .refine(parseHttpUrl, { error: "expected an http or https URL with no password in it", abort: true })
  .transform((url) => new URL(url));

const filterFields = {
  /** Default: all event types. */
  events: z.array(NotifiedEventType).min(1).readonly().optional(),
  /** Default: every tenant's requests. */
  tenant: Name.optional(),
};

const Webhook = z.strictObject({
  url: endpointUrlSchema,
  secret: signingSecretsSchema,
  name: Name.optional(),
  ...filterFields,
});
export type Webhook = z.output<typeof Webhook>;

/** A custom channel. If `send` throws, the delivery is retried. */
const Notifier = z.strictObject({
  name: Name,
  send: functionSchema<Send>(),
  /** Only events that leave a request to decide or an outcome to check. */
  forReviewers: z.boolean().optional(),
  ...filterFields,
});
export type Notifier = z.input<typeof Notifier>;

export const channelOptions = {
  /** Validated by `parseMailSettings`, so that the mail libraries are loaded only if it is set. */
  email: z.custom<EmailOptions>(isPlainObject, "expected { smtp, from }").optional(),
  webhooks: z.array(Webhook).readonly().default([]),
  notify: z.array(Notifier).readonly().default([]),
};
