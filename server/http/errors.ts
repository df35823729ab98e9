import type { ErrorHandler } from "hono";
import type { Logger } from "pino";
import { toLoggableError } from "../common/logger.js";
import { toProblemView } from "../common/problem-view.js";

/** Renders every error as an RFC 9457 problem document. */
export const createErrorHandler =
  (logger: Logger): ErrorHandler =>
  (error, c) => {
    const problem = toProblemView(error);
    const { status, retryAfter } = problem;
    if (status >= 500) logger.error({ method: c.req.method, error: toLoggableError(error) }, "HTTP request failed");
    const headers = new Headers({ "Content-Type": "application/problem+json", "Cache-Control": "no-store" });
    if (status === 401) headers.set("WWW-Authenticate", "Bearer");
    if (retryAfter) headers.set("Retry-After", String(retryAfter));
    return new Response(JSON.stringify(problem), { status, headers });
  };
