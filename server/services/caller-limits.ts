import { getTenant } from "../../nodes/domain/request.js";
import { type Actor, IN_PROCESS } from "../auth/identity.js";
import type { CallerLimits, ThreadAdmission } from "../store/caller-limits.js";

/** The limits of a caller whose API key sets none. */
export type DefaultLimits = Pick<CallerLimits, "perMinute" | "maxPending">;

/** An API key is one agent. A user id from a custom identity may represent many, so its defaults are higher. */
export const getDefaultLimits = (configured: Partial<DefaultLimits>, hasCustomIdentity: boolean): DefaultLimits => ({
  perMinute: configured.perMinute ?? (hasCustomIdentity ? 20_000 : 600),
  maxPending: configured.maxPending ?? (hasCustomIdentity ? 10_000 : 100),
});

export const getCallerLimits = (defaults: DefaultLimits, { user, limits }: Actor): CallerLimits => ({
  tenant: getTenant(user),
  caller: user.id,
  perMinute: limits?.perMinute ?? defaults.perMinute,
  maxPending: limits?.maxPending ?? defaults.maxPending,
});

/** Returns the limits to enforce on a write that starts a run. In-process calls are exempt. */
export const createAdmission = (defaults: DefaultLimits, actor: Actor, starter: string): ThreadAdmission | undefined =>
  actor.channel === IN_PROCESS ? undefined : { ...getCallerLimits(defaults, actor), starter };
