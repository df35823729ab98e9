import { Agent, request } from "node:http";
import { json } from "node:stream/consumers";

// Idle connections are closed before the server closes them, which would look like a fault.
const agent = new Agent({ keepAlive: true, timeout: 4000 });

/** One JSON exchange. `fetch` would cost the load generator more than the service spends on answering. */
export function send(url: string, { body, as, timeout }: { body?: unknown; as?: string; timeout?: number } = {}) {
  const headers = { "content-type": "application/json", ...(as && { authorization: `Bearer ${as}` }) };
  const signal = timeout ? AbortSignal.timeout(timeout) : undefined;
  return new Promise((resolve, reject) => {
    request(url, { method: body ? "POST" : "GET", agent, headers, signal }, (response) =>
      json(response).then((reply) => resolve({ status: response.statusCode, body: reply }), reject),
    )
      .on("error", reject)
      .end(body && JSON.stringify(body));
  });
}
