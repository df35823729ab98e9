import { createHttpError, isSuccess, sendHttpRequest } from "../../nodes/common/http-client.js";
import { parseRetryAfter } from "../../nodes/common/network.js";
import { maskSecrets } from "../../nodes/common/redaction/text.js";
import { DeliveryError } from "./channel.js";

const MAX_RETRY_AFTER_MS = 24 * 3_600_000;

/** Posts JSON, and throws unless the status is 2xx. Follows no redirect. Only 410 is a permanent failure. */
export async function postJson(url: URL, body: string, headers: Record<string, string>, signal: AbortSignal) {
  const response = await sendHttpRequest({
    method: "POST",
    url,
    body,
    signal,
    secretHeaders: {},
    maxBytes: 1000,
    connectMs: 10_000,
    headers: { "content-type": "application/json", "user-agent": "Countersign", ...headers },
  });
  if (isSuccess(response)) return;
  const delay = parseRetryAfter(response.headers["retry-after"]) ?? 0;
  // An error page can echo the URL, whose path or query is often the credential, and the delivery log shows this message.
  const urlSecrets = [...url.pathname.split("/"), ...url.searchParams.values()].filter(({ length }) => length >= 8);
  throw new DeliveryError(maskSecrets(createHttpError(response, { keyed: false }).message, urlSecrets), {
    status: response.status === 410 ? "failed" : "queued",
    httpStatus: response.status,
    delay: Math.min(delay, MAX_RETRY_AFTER_MS),
  });
}
