import { STATUS_CODES } from "node:http";
import { HTTPException } from "hono/http-exception";
import { Problem } from "../../nodes/common/errors.js";
import type { ProblemView } from "./schemas/common.js";

/** Only a `Problem`'s message is exposed to the caller; any other error gets a generic one. */
export function toProblemView(error: unknown): ProblemView {
  const { code, status, detail, remedy, extra } =
    error instanceof Problem
      ? error
      : new Problem(error instanceof HTTPException ? "refused" : "internal", {
          status: error instanceof HTTPException ? error.status : 500,
          detail: "The service failed to handle the request.",
          remedy: "Try again. The cause is in the service's log.",
        });
  return {
    ...extra,
    type: `urn:countersign:${code}`,
    title: STATUS_CODES[status] ?? "Error",
    status,
    code,
    detail,
    remedy,
  };
}
