import type { z } from "zod";
import type { User } from "../../../nodes/domain/schemas.js";
import { getVisibilityScope } from "../../auth/permissions.js";
import type { RequestQuery } from "../../common/schemas/requests.js";
import { loadSecretsByThread, type SecretsDependencies } from "../../runner/secrets.js";
import { listRequests, PAGE_BYTES, requiresCurrentIndex } from "../../store/request-list.js";
import type { RequestIndexer } from "./indexer.js";
import { matchesSearch } from "./search.js";

/** Returns one page of the requests that `user` may see, unredacted, each with the secrets of its thread. */
export async function findRequests(
  dependencies: SecretsDependencies & { indexer: RequestIndexer },
  user: User,
  query: z.output<typeof RequestQuery>,
) {
  const { q, limit = 50 } = query;
  if (requiresCurrentIndex(query)) await dependencies.indexer.flush();
  const items = [];
  let pageBytes = 0;
  // A search returns a cursor only if another match follows: a cursor alone would disclose a redacted match.
  for (let { cursor } = query; ;) {
    const page = await listRequests(dependencies.db, getVisibilityScope(user), {
      ...query,
      cursor,
      limit: q ? Math.max(limit, 50) + 1 : limit,
    });
    const threadIds = page.items.map(({ request }) => request.threadId);
    const secretsByThread = await loadSecretsByThread(dependencies, threadIds);
    for (const item of page.items) {
      const secrets = secretsByThread.get(item.request.threadId) ?? [];
      if (q && !matchesSearch(user, item.request, secrets, q)) continue;
      if (items.length === limit || pageBytes > PAGE_BYTES) return { items, cursor: items.at(-1)?.cursor ?? null };
      items.push({ ...item, secrets });
      pageBytes += item.byteCount;
    }
    cursor = page.hasMore ? page.items.at(-1)?.cursor : undefined;
    if (!q || !cursor) return { items, cursor: cursor ?? null };
  }
}
