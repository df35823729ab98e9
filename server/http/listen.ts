import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { z } from "zod";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { parseOptions } from "../../nodes/common/options.js";

const listenOptionsSchema = z.strictObject({
  /** 0 selects a free port. */
  port: z.coerce.number<number | string>().int().min(0).max(65535).default(4000),
  /** Default: loopback. Use "0.0.0.0" in a container. */
  hostname: z.string().default("127.0.0.1"),
});
export type ListenOptions = z.input<typeof listenOptionsSchema>;

/** `new Request(request)` throws for the adapter's lightweight request, as in `bodyLimit` or a custom `authenticate`. */
const toNativeRequest = ({ url, method, headers, body, signal }: Request) =>
  new Request(url, { method, headers, body, signal, duplex: "half" } as RequestInit);

/** With a path in `publicUrl`, serves `serviceApp` both under it and at the root, as a proxy may or may not strip it. */
export async function startHttpServer(serviceApp: Hono, options: ListenOptions, publicUrl?: string) {
  const prefix = publicUrl ? new URL(publicUrl).pathname.replace(/\/$/, "") : "";
  const app = prefix ? new Hono().route("/", serviceApp).route(prefix, serviceApp) : serviceApp;
  const { port: requestedPort, hostname } = parseOptions("listen()", listenOptionsSchema, options);
  // The host program's global `Request` and `Response` must not be replaced.
  const server = createServer(
    getRequestListener((request, env) => app.fetch(toNativeRequest(request), env), { overrideGlobalObjects: false }),
  );
  await once(server.listen(requestedPort, hostname), "listening").catch((cause) => {
    const detail = `Cannot listen on ${hostname}:${requestedPort}: ${getErrorMessage(cause)}.`;
    throw new Problem("cannot_listen", { detail, remedy: "Choose another port.", cause });
  });
  const { port } = server.address() as AddressInfo;
  return {
    port,
    /** Includes the prefix, to which the session cookie is limited. */
    url: `http://${hostname.includes(":") ? `[${hostname}]` : hostname}:${port}${prefix}`,
    /** Stops accepting connections, and closes those still open after `timeoutMs`. */
    async close(timeoutMs: number) {
      const idleTimer = setInterval(() => server.closeIdleConnections(), 20);
      const deadlineTimer = setTimeout(() => server.closeAllConnections(), timeoutMs);
      await once(server.close(), "close");
      clearInterval(idleTimer);
      clearTimeout(deadlineTimer);
    },
  };
}
