// An HTTP server on loopback that records every request; the base of the mock providers.
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface RecordedRequest {
  method: string;
  url: URL;
  headers: IncomingHttpHeaders;
  body: string;
}

/** `"drop"` resets the connection and `"hang"` never responds. A body that is not text is sent as JSON. */
export type Reply = { status?: number; headers?: Record<string, string>; body?: unknown } | "drop" | "hang";

export async function startHttp(
  handleRequest: (request: RecordedRequest, response: ServerResponse) => Reply | Promise<Reply>,
) {
  const requests: RecordedRequest[] = [];
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const recorded = { method: request.method!, url: new URL(url + request.url), headers: request.headers, body };
    requests.push(recorded);
    const reply = await handleRequest(recorded, response);
    if (reply === "hang") return;
    if (reply === "drop") return request.socket.resetAndDestroy();
    const isJson = typeof reply.body !== "string";
    response.writeHead(reply.status ?? 200, {
      ...(isJson && { "content-type": "application/json" }),
      ...reply.headers,
    });
    response.end(isJson ? JSON.stringify(reply.body ?? {}) : reply.body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const url = `http://127.0.0.1:${port}`;
  const close = async () => {
    const closed = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    await closed;
  };
  return { url, port, requests, close };
}
