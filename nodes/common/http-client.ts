// A single-request HTTP client. `fetch` is not used: it adds headers that the approver did not see, and on a reused
// connection it cannot distinguish an unsent request from a lost response.

import { request as http, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { request as https } from "node:https";
import { getErrorMessage, NotExecuted } from "./errors.js";
import { isTransientNetworkError, parseRetryAfter } from "./network.js";
import { listHeaderSecrets, listSecretEncodings, maskSecrets } from "./redaction/text.js";

export interface HttpRequest {
  method: string;
  url: URL;
  headers: Record<string, string>;
  body?: string;
  /** Headers whose values are redacted from the response. */
  secretHeaders: Record<string, string>;
  maxBytes: number;
  connectMs: number;
  signal: AbortSignal;
}

export interface HttpResponse {
  status: number;
  headers: Record<string, string>;
  body: string;
  /** The body exceeded `maxBytes`, or was incomplete. */
  truncated: boolean;
}

/** Headers such as `set-cookie` carry credentials, so only these are kept. */
const RESPONSE_HEADER_ALLOWLIST = ["content-type", "etag", "last-modified", "link", "location", "retry-after"];

/** Follows no redirect. Throws `NotExecuted` if no connection was established. */
export async function sendHttpRequest(call: HttpRequest): Promise<HttpResponse> {
  const response = await openRequest(call);
  const chunks: Buffer[] = [];
  let byteCount = 0;
  try {
    for await (const chunk of response) {
      byteCount += chunk.length;
      chunks.push(chunk);
      if (byteCount > call.maxBytes) break;
    }
  } catch {
    // The status code has been received, and it determines the outcome.
  }
  const truncated = byteCount > call.maxBytes || !response.complete;
  const secrets = Object.values(call.secretHeaders).flatMap(listHeaderSecrets);
  const redactText = (text: string) => maskSecrets(text, secrets);
  const text = redactText(Buffer.concat(chunks).subarray(0, call.maxBytes).toString());
  // Truncation may have split a secret, so the tail is dropped.
  const body = truncated
    ? text.slice(0, Math.max(0, text.length - (listSecretEncodings(secrets)[0]?.length ?? 0)))
    : text;
  return { status: response.statusCode ?? 0, headers: pickHeaders(response.headers, redactText), body, truncated };
}

function openRequest({ method, url, headers, secretHeaders, body, connectMs, signal }: HttpRequest) {
  const secure = url.protocol === "https:";
  let connected = false;
  let timer: NodeJS.Timeout | undefined;
  return new Promise<IncomingMessage>((resolve, reject) => {
    // Node sets no content-length for a DELETE, and the server would parse the body as a second request.
    const length = body === undefined ? {} : { "content-length": Buffer.byteLength(body) };
    const options = { method, headers: { ...headers, ...secretHeaders, ...length }, signal, agent: false };
    const request = (secure ? https : http)(url, options, resolve).on("error", reject);
    timer = setTimeout(
      () => connected || request.destroy(new Error(`connect ETIMEDOUT after ${connectMs} ms`)),
      connectMs,
    );
    request.on("socket", (socket) =>
      socket.once(secure ? "secureConnect" : "connect", () => {
        connected = true;
      }),
    );
    request.end(body);
  })
    .catch((cause) => {
      const message = `${url.origin}: ${getErrorMessage(cause)}`;
      throw connected
        ? new Error(message, { cause })
        : new NotExecuted(message, { cause, retry: isTransientNetworkError(cause) });
    })
    .finally(() => clearTimeout(timer));
}

const pickHeaders = (headers: IncomingHttpHeaders, redactText: (text: string) => string) =>
  Object.fromEntries(
    RESPONSE_HEADER_ALLOWLIST.flatMap((name) => (headers[name] ? [[name, redactText(String(headers[name]))]] : [])),
  );

/** Creates the error for an unsuccessful response: `NotExecuted` if its status proves that there was no effect. */
export function createHttpError({ status, headers, body }: HttpResponse, { keyed }: { keyed: boolean }): Error {
  // Under an idempotency key, 409 means that an earlier attempt is still running. 302 and 303 often follow a success.
  const isRejected = [301, 307, 308].includes(status) || (status >= 400 && status < 499 && !(keyed && status === 409));
  const detail = headers.location ? `a redirect to ${headers.location}, which is not followed` : body.slice(0, 1000);
  const message = `The server answered ${status}${detail && `: ${detail}`}`;
  const retry = [408, 425, 429].includes(status) && { after: parseRetryAfter(headers["retry-after"]) };
  return isRejected ? new NotExecuted(message, { retry }) : new Error(message);
}

export const isSuccess = ({ status }: HttpResponse) => status >= 200 && status < 300;

/** Parses an `http` or `https` URL. Returns `undefined` if it is invalid or contains credentials. */
export function parseHttpUrl(text: string): URL | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url && /^https?:$/.test(url.protocol) && !url.username && !url.password ? url : undefined;
}
