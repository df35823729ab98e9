// The contract of a notification channel. To add one, implement `ChannelDefinition` and list it in subscriptions.ts.
import type { ApprovalRequest, RequestEvent } from "../../nodes/domain/request.js";
import type { RequestRedactor } from "../../nodes/domain/secrets.js";
import type { Identity } from "../auth/identity.js";
import type { RequestView } from "../common/schemas/requests.js";
import type { Clock } from "../store/clock.js";
import type { Db } from "../store/db.js";
import type { DeliveryResult, Notification } from "../store/outbox.js";

export interface ChannelDefinition {
  /** Stored with each notification, so it must be stable across restarts. */
  name: string;
  /** Called in the write path, before the request is stored. If true, a notification is stored with the event. */
  acceptsEvent(request: ApprovalRequest, event: RequestEvent): boolean;
  /** Called once at start-up. Import heavy libraries here. */
  open(dependencies: ChannelDependencies): Channel | Promise<Channel>;
}

export interface Channel {
  /** Receives one outbox partition (a request's or a recipient's notifications), oldest first. */
  deliver(notifications: Notification[], attemptDelivery: AttemptDelivery): Promise<void>;
  close?(): void;
}

/** Runs `send` with a timeout, and records its result for each of `notifications`. */
export type AttemptDelivery = (
  notifications: Notification[],
  send: (signal: AbortSignal) => Promise<unknown>,
) => Promise<void>;

export interface ChannelDependencies {
  db: Db;
  clock: Clock;
  identity: Identity;
  publicUrl: string | undefined;
  /** Both redact every sensitive value, as a notification leaves the service. */
  loadRedactor(request: ApprovalRequest): Promise<RequestRedactor>;
  loadRequestView(request: ApprovalRequest): Promise<RequestView>;
}

/** Sets the result of a failed delivery attempt. Any other error causes a retry. */
export class DeliveryError extends Error {
  override name = "DeliveryError";

  constructor(
    message: string,
    /** `delay` is the minimum time until the next attempt. `httpStatus` is the receiver's, and is not stored. */
    readonly result: Partial<Pick<DeliveryResult, "status" | "delay" | "providerId">> & { httpStatus?: number } = {},
  ) {
    super(message);
  }
}

export const createRequestDeletedError = () =>
  new DeliveryError("The request has been deleted.", { status: "skipped" });
