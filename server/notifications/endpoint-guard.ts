// Applies one response's `Retry-After` or 410 to all of a channel's notifications, on every replica.
import { hash } from "node:crypto";
import type { Db } from "../store/db.js";
import { pauseEndpoint, readEndpointState, setEndpointDisabled } from "../store/endpoints.js";
import { DeliveryError } from "./channel.js";
import type { Send } from "./options.js";

/** Only a webhook, which has `webhookUrl`, is disabled by 410. */
export function guardEndpoint(db: Db, channel: string, send: Send, webhookUrl?: URL): Send {
  const endpoint = { channel, urlHash: webhookUrl ? hash("sha256", webhookUrl.href) : "" };
  return async (payload, context) => {
    const { isDisabled, pauseMs } = await readEndpointState(db, endpoint);
    if (isDisabled && !context.resent) {
      const message = "The endpoint returned 410 and is disabled. Resend a notification to enable it.";
      throw new DeliveryError(message, { status: "failed" });
    }
    if (pauseMs > 0) throw new DeliveryError("The channel is paused by an earlier Retry-After.", { delay: pauseMs });
    try {
      await send(payload, context);
    } catch (error) {
      const { httpStatus, delay } = error instanceof DeliveryError ? error.result : {};
      if (httpStatus === 410 && webhookUrl) await setEndpointDisabled(db, endpoint, true);
      else if (delay) await pauseEndpoint(db, endpoint, delay);
      throw error;
    }
    if (isDisabled) await setEndpointDisabled(db, endpoint, false);
  };
}
