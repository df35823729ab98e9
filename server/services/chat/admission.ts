import type { Actor } from "../../auth/identity.js";
import { createForbiddenError, mayStart } from "../../auth/permissions.js";
import { chargeRateLimit } from "../../store/caller-limits.js";
import type { Db } from "../../store/db.js";
import { type DefaultLimits, getCallerLimits } from "../caller-limits.js";
import { requireUnrestrictedKey } from "../threads/access.js";

/** A write that starts no run needs the same role as one that does, and counts against the same rate limit. */
export async function admitWrite({ db, defaultLimits }: { db: Db; defaultLimits: DefaultLimits }, actor: Actor) {
  if (!mayStart(actor.user)) throw createForbiddenError(`User ${actor.user.id} needs the role agent or requester.`);
  requireUnrestrictedKey(actor);
  await chargeRateLimit(db, getCallerLimits(defaultLimits, actor));
}
