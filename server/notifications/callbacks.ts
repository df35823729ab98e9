// A proposal's callback. Its body has only the request id: the receiver reads the result from the service.
import { hasEnded } from "../../nodes/domain/request.js";
import { isTerminalEvent } from "../services/proposals/answer.js";
import { readCallbackUrl } from "../store/proposals.js";
import { type ChannelDefinition, type ChannelDependencies, DeliveryError } from "./channel.js";
import { createEventChannel } from "./event-channel.js";
import type { Send } from "./options.js";
import { postJson } from "./post-json.js";

/** n8n returns 409 both just before an execution pauses and permanently after it has resumed. */
const CONFLICT_RETRY_WINDOW_MS = 10 * 60 * 1000;

function createCallbackSender(allowedOrigins: readonly string[], { db, clock }: ChannelDependencies): Send {
  return async ({ data: { id }, timestamp }, { signal }) => {
    const url = URL.parse((await readCallbackUrl(db, id)) ?? "");
    if (!url) throw new DeliveryError(`Request ${id} has no callback URL.`, { status: "skipped" });
    // The option may have changed since the proposal was validated.
    if (!allowedOrigins.includes(url.origin)) {
      throw new DeliveryError(`${url.origin} is not in proposals.callbackOrigins.`, { status: "failed" });
    }
    await postJson(url, JSON.stringify({ id }), {}, signal).catch((error) => {
      const isConflict = error instanceof DeliveryError && error.result.httpStatus === 409;
      if (!isConflict || clock.now() - Date.parse(timestamp) <= CONFLICT_RETRY_WINDOW_MS) throw error;
      throw new DeliveryError("The receiver returned 409: it is not waiting for this callback.", { status: "skipped" });
    });
  };
}

export const defineCallbackChannel = (allowedOrigins: readonly string[]): ChannelDefinition => ({
  name: "callback",
  acceptsEvent: (request, event) => request.hasCallback === true && hasEnded(request) && isTerminalEvent(event),
  open: (dependencies) => createEventChannel(createCallbackSender(allowedOrigins, dependencies), dependencies),
});
