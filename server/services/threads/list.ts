// Lists the threads that a user may see. An index finds those that they started or were asked about. `mayInspect` is
// a function, so the threads that only it admits are found by a bounded scan. A cursor holds a position in each source.

import type { z } from "zod";
import type { User } from "../../../nodes/domain/schemas.js";
import { getVisibilityScope, hasRole, isAdmin, isStarter } from "../../auth/permissions.js";
import type { Page } from "../../common/schemas/common.js";
import type { ThreadQuery } from "../../common/schemas/threads.js";
import type { Registry } from "../../runner/registry.js";
import { createInvalidCursorError } from "../../store/requests.js";
import { filterAssignedThreadIds, formatThreadCursor, listThreads } from "../../store/threads.js";
import type { Thread } from "../../store/types.js";
import { type AccessDependencies, loadPermissions } from "./access.js";

type Dependencies = AccessDependencies & { registry: Registry };
type Query = z.output<typeof ThreadQuery> & { limit: number };

const SCAN_BATCH_SIZE = 250;
const MAX_SCANNED_THREADS = 1000;
/** No thread id contains it. */
const CURSOR_SEPARATOR = "/";
const EXHAUSTED = "end";

/** Reads the tenant's threads until `select` has kept `query.limit` of them, or the scan limit is reached. */
async function scanThreads(
  { db, registry }: Dependencies,
  user: User,
  query: Query,
  select: (threads: Thread[]) => Promise<Thread[]>,
): Promise<Page<Thread>> {
  const scope = { ...getVisibilityScope(user), all: true };
  const items: Thread[] = [];
  let { cursor } = query;
  let limit = query.limit;
  for (let scannedCount = 0; scannedCount < MAX_SCANNED_THREADS && items.length < query.limit;) {
    const batch = await listThreads(db, scope, { ...query, cursor, limit }, [...registry.capabilities]);
    items.push(...(await select(batch.items)));
    cursor = batch.cursor ?? undefined;
    if (!cursor) break;
    scannedCount += limit;
    limit = SCAN_BATCH_SIZE;
  }
  const last = items.length > query.limit ? items[query.limit - 1] : undefined;
  return { items: items.slice(0, query.limit), cursor: last ? formatThreadCursor(last) : (cursor ?? null) };
}

async function filterByPermission(
  dependencies: Dependencies,
  user: User,
  threads: Thread[],
  permission: "inspect" | "resume",
) {
  const permissions = await Promise.all(threads.map((thread) => loadPermissions(dependencies, user, thread)));
  return threads.filter((_thread, index) => permissions[index]?.[permission]);
}

function listAnswerableThreads(dependencies: Dependencies, user: User, query: Query) {
  const mayAnswerOthers = dependencies.mayInspect && (isAdmin(user) || hasRole(user, "reviewer"));
  const starter = query.starter ?? (mayAnswerOthers ? undefined : user.id);
  return scanThreads(dependencies, user, { ...query, starter, status: query.status ?? "waiting" }, (threads) => {
    const interrupted = threads.filter(({ status, state }) => status === "waiting" && state.interrupts?.length);
    return filterByPermission(dependencies, user, interrupted, "resume");
  });
}

/** Newest first. A thread past the scan limit that only `mayInspect` admits can follow older threads. */
export async function listVisibleThreads(
  dependencies: Dependencies,
  user: User,
  { limit = 50, ...filters }: z.output<typeof ThreadQuery>,
): Promise<Page<Thread>> {
  const { db, registry, mayInspect } = dependencies;
  const scope = getVisibilityScope(user);
  const query = { ...filters, limit };
  if (query.answerable) return listAnswerableThreads(dependencies, user, query);
  const listIndexed = (cursor?: string) => listThreads(db, scope, { ...query, cursor }, [...registry.capabilities]);
  if (scope.all || !mayInspect) return listIndexed(query.cursor);

  const listInspectable = (cursor?: string) =>
    scanThreads(dependencies, user, { ...query, cursor }, async (threads) => {
      const others = threads.filter((thread) => !isStarter(user, thread));
      const admitted = await filterByPermission(dependencies, user, others, "inspect");
      const ids = admitted.map(({ id }) => id);
      const assignedIds = await filterAssignedThreadIds(db, ids, scope.audience);
      return admitted.filter(({ id }) => !assignedIds.has(id));
    });
  const cursors = query.cursor?.split(CURSOR_SEPARATOR) ?? ["", ""];
  if (cursors.length !== 2) throw createInvalidCursorError();
  const pages = await Promise.all(
    [listIndexed, listInspectable].map((listPage, index): Promise<Page<Thread>> | Page<Thread> =>
      cursors[index] === EXHAUSTED ? { items: [], cursor: null } : listPage(cursors[index] || undefined),
    ),
  );
  // The sort is stable, so each source contributes a prefix of its page.
  const items = pages
    .flatMap((page) => page.items)
    .sort((first, second) => second.createdAt - first.createdAt)
    .slice(0, limit);
  const included = new Set(items);
  const nextCursors = pages.map((page, index) => {
    const last = page.items.findLast((thread) => included.has(thread));
    if (last === page.items.at(-1)) return page.cursor ?? EXHAUSTED;
    return last ? formatThreadCursor(last) : cursors[index];
  });
  const isComplete = nextCursors.every((cursor) => cursor === EXHAUSTED);
  return { items, cursor: isComplete ? null : nextCursors.join(CURSOR_SEPARATOR) };
}
