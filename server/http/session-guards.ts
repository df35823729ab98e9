// Checks that apply to every authenticated request, before its handler runs.
import { unescape as decodeLeniently } from "node:querystring";
import type { Context } from "hono";
import { routePath } from "hono/route";
import { Problem } from "../../nodes/common/errors.js";
import type { Actor } from "../auth/identity.js";
import { CurrentUser } from "../common/schemas/accounts.js";

/** The percent-encoded id of the user whom the caller believes it acts as. */
const EXPECTED_USER_HEADER = "countersign-user";

/** Matched against the route's pattern, which may have a mount prefix. */
const ROUTES_BEFORE_PASSWORD_CHANGE = ["/v1/me", "/auth/password"];

export function assertSessionUsable(c: Context, { user, mustChangePassword }: Actor) {
  const expectedId = c.req.header(EXPECTED_USER_HEADER);
  if (expectedId !== undefined && decodeLeniently(expectedId) !== user.id) {
    throw new Problem("user_changed", {
      status: 409,
      detail: `The request is for user ${decodeLeniently(expectedId)}, but the session belongs to ${user.id}.`,
      remedy: "Reload the page.",
    });
  }
  if (mustChangePassword && !ROUTES_BEFORE_PASSWORD_CHANGE.some((path) => routePath(c).endsWith(path))) {
    throw new Problem("password_change_required", {
      status: 403,
      detail: `Another user set the password of ${user.id}, so it must be changed first.`,
      remedy: "Choose a new password with `POST /auth/password`.",
    });
  }
}

export const toCurrentUser = ({ user, mustChangePassword }: Pick<Actor, "user" | "mustChangePassword">) =>
  CurrentUser.parse({ ...user, mustChangePassword: mustChangePassword || undefined });
