import type { Context } from "hono";
import { type SSEMessage, streamSSE } from "hono/streaming";
import type { Logger } from "pino";
import { toLoggableError } from "../common/logger.js";

/** Below the client's idle timeout of 45 seconds, and the 60 seconds of common proxies. */
const KEEP_ALIVE_MS = 30_000;

/**
 * Responds with server-sent events. The next message is requested only once the client has accepted the previous one.
 * `signal` aborts when the client disconnects. An error ends the response: the client reconnects, and then receives it.
 */
export function sendEventStream(
  c: Context,
  logger: Logger,
  iterateMessages: (signal: AbortSignal) => AsyncIterable<SSEMessage>,
): Response {
  c.header("X-Accel-Buffering", "no");
  return streamSSE(c, async (stream) => {
    const controller = new AbortController();
    stream.onAbort(() => controller.abort());
    const keepAliveTimer: NodeJS.Timeout = setTimeout(async () => {
      await stream.write(":\n\n");
      keepAliveTimer.refresh();
    }, KEEP_ALIVE_MS);
    try {
      for await (const message of iterateMessages(controller.signal)) {
        await stream.writeSSE(message);
        if (controller.signal.aborted) break;
      }
    } catch (error) {
      logger.debug({ path: c.req.path, error: toLoggableError(error) }, "An event stream was aborted");
    } finally {
      clearTimeout(keepAliveTimer);
    }
  });
}
