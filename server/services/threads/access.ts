// Loads a thread with a user's permissions on it. Only its starter, and users whom `mayInspect` allows, see raw state.

import { Problem } from "../../../nodes/common/errors.js";
import { getTenant } from "../../../nodes/domain/request.js";
import type { User } from "../../../nodes/domain/schemas.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import type { Actor } from "../../auth/identity.js";
import {
  createForbiddenError,
  createNotFoundError,
  getThreadPermissions,
  getVisibilityScope,
  isStarter,
} from "../../auth/permissions.js";
import type { ThreadView } from "../../common/schemas/threads.js";
import { type ThreadInfo, toThreadInfo } from "../../runner/thread-info.js";
import type { Db } from "../../store/db.js";
import { hasAssignedRequest, isSharedThreadId, readTenantThread, readThread } from "../../store/threads.js";
import type { Thread, ThreadSnapshot, TurnConfig } from "../../store/types.js";

export interface AccessDependencies {
  db: Db;
  mayInspect: ((user: User, thread: ThreadInfo) => boolean | Promise<boolean>) | undefined;
}

export interface ThreadAccess extends ThreadSnapshot {
  user: User;
  permissions: ThreadView["can"];
}

export type ThreadPermission = keyof ThreadView["can"];

export async function loadPermissions({ mayInspect }: AccessDependencies, user: User, thread: Thread) {
  const isInspector = !isStarter(user, thread) && (await mayInspect?.(user, toThreadInfo(thread))) === true;
  return getThreadPermissions(user, thread, isInspector);
}

/** Throws `not_found` unless `user`, by default the thread's starter, may see the thread. */
export async function authorizeRead(
  dependencies: AccessDependencies,
  snapshot: ThreadSnapshot | undefined,
  user = snapshot?.thread.state.starter,
): Promise<ThreadAccess> {
  if (!snapshot || !user || getTenant(user) !== snapshot.thread.tenant) throw createNotFoundError("thread");
  const permissions = await loadPermissions(dependencies, user, snapshot.thread);
  const { all, audience } = getVisibilityScope(user);
  const isVisible =
    permissions.inspect || all || (await hasAssignedRequest(dependencies.db, snapshot.thread.id, audience));
  if (!isVisible) throw createNotFoundError("thread");
  return { user, permissions, ...snapshot };
}

/** `id` is the public id. Use the result's `thread.id`, the storage id, for queries, pubsub and the runner. */
export async function findThread(dependencies: AccessDependencies, user: User | undefined, id: string) {
  const { db } = dependencies;
  if (user) return authorizeRead(dependencies, await readTenantThread(db, getTenant(user), id), user);
  await requireUnsharedId(db, id);
  return authorizeRead(dependencies, await readThread(db, id));
}

export async function requireUnsharedId(db: Db, id: string) {
  if (!(await isSharedThreadId(db, id))) return;
  throw new Problem("ambiguous_thread", {
    status: 400,
    detail: `More than one tenant has a thread with the id ${JSON.stringify(id)}.`,
    remedy: "Pass `as`, a user of the thread's tenant.",
  });
}

const PERMISSION_RULES: Record<ThreadPermission, string> = {
  inspect: "Only its starter, and users whom `mayInspect` allows, may read its state.",
  input: "Only its starter may send input or config, or update its state.",
  resume: "Only its starter, or a reviewer or admin who may inspect it, may resume it.",
  cancel: "Only its starter or an admin may cancel it.",
  retry: "Only its starter or an admin may retry it.",
  fork: "Only its starter or an admin may fork it, and only an admin if it is a proposal.",
};

export function requirePermission({ user, thread, permissions }: ThreadAccess, permission: ThreadPermission) {
  if (permissions[permission]) return;
  const detail = `User ${user.id} lacks the permission "${permission}" on thread ${toPublicThreadId(thread.id)}.`;
  throw createForbiddenError(detail, PERMISSION_RULES[permission]);
}

/** A run acts for the thread's starter, so nobody else may choose its `configurable` or `context`. */
export function requireConfigPermission(access: ThreadAccess, { configurable, context }: TurnConfig) {
  if (Object.keys({ ...configurable, ...context }).length) requirePermission(access, "input");
}

/** A graph can call any action, so a key that is restricted to some actions may not run one. */
export function requireUnrestrictedKey({ user, limits }: Actor) {
  if (limits?.actions) throw createForbiddenError(`API key ${user.id} may only propose the actions that it lists.`);
}
