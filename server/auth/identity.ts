import { Problem } from "../../nodes/common/errors.js";
import { describeIssues } from "../../nodes/common/options.js";
import { User } from "../../nodes/domain/schemas.js";
import type { KeyLimits } from "../store/keys.js";

type Awaitable<T> = T | Promise<T>;

/** Authenticates and looks up users, both people and agents. */
export interface Identity {
  /** Returns the user who sent `request`, or null or undefined if it is unauthenticated. */
  authenticate(request: Request): Awaitable<(User & Pick<Actor, "limits" | "mustChangePassword">) | undefined | null>;
  /** Returns a user's current roles. Called again before each execution. `tenant` is null for the default tenant. */
  find(id: string, tenant?: string | null): Awaitable<User | undefined | null>;
  /** Lists the users with `role`, as recipients of notifications. */
  members?(role: string, tenant: string | undefined): Awaitable<readonly User[]>;
}

/** The acting user, and the channel of the call. */
export interface Actor {
  user: User;
  channel: string;
  limits?: KeyLimits;
  /** The session can do nothing but change its password. */
  mustChangePassword?: boolean;
}

/** The channel of in-process calls, whose user is supplied by the caller. */
export const IN_PROCESS = "process";

/** Strips unknown fields, since a caller's user object may contain a token. */
export function parseUser(user: unknown, source: string): User {
  const parsed = User.safeParse(user);
  if (parsed.success) return parsed.data;
  throw new Problem("invalid_user", {
    detail: `${source} is not a user: ${describeIssues(parsed.error.issues)}.`,
    remedy: "A user is { id, roles, tenant?, email? }.",
  });
}
