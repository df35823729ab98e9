import type { ThreadView } from "../../../common/schemas/threads.js";
import { ErrorAlert } from "../parts/layout.js";
import { ThreadRow } from "../thread/row.js";
import { LoadMoreButton, RequestRow, usePagedList } from "./list.js";

const POLL_INTERVAL_MS = 5000;

export const ATTENTION_QUERIES = {
  unknown: { outcome: "unknown", limit: 20 },
  stranded: { status: "stranded", limit: 20 },
  failed: { status: "failed", limit: 20 },
};

/** Items that need manual action: unknown outcomes, and threads that failed or are stranded. */
export function useAttentionItems() {
  const unknown = usePagedList("/v1/inbox", ATTENTION_QUERIES.unknown, POLL_INTERVAL_MS);
  const stranded = usePagedList<ThreadView>("/v1/threads", ATTENTION_QUERIES.stranded, POLL_INTERVAL_MS);
  const failed = usePagedList<ThreadView>("/v1/threads", ATTENTION_QUERIES.failed, POLL_INTERVAL_MS);
  const lists = [unknown, stranded, failed];
  const itemCount = lists.reduce((sum, list) => sum + (list.data?.length ?? 0), 0);
  const total = itemCount ? `${itemCount}${lists.some((list) => list.hasNextPage) ? "+" : ""}` : undefined;
  return { unknown, stranded, failed, lists, total };
}

export function NeedsAttention({ unknown, stranded, failed, lists, total }: ReturnType<typeof useAttentionItems>) {
  const error = lists.find((list) => list.error && !list.data)?.error ?? null;
  return (
    <section id="checking" className="group" aria-label="Needs attention">
      <h2>Needs attention</h2>
      <ErrorAlert error={error} />
      {total && (
        <ul className="rows">
          {unknown.data?.map((row) => (
            <li key={row.id}>
              <RequestRow row={row} />
            </li>
          ))}
          {[...(stranded.data ?? []), ...(failed.data ?? [])].map((thread) => (
            <li key={thread.status + thread.id}>
              <ThreadRow thread={thread} />
            </li>
          ))}
        </ul>
      )}
      {!total && lists.every((list) => list.data) && (
        <p className="muted">Nothing. Unknown outcomes, and failed or stranded threads, are listed here.</p>
      )}
      <LoadMoreButton of={unknown} itemLabel="outcomes" />
      <LoadMoreButton of={stranded} itemLabel="stranded threads" />
      <LoadMoreButton of={failed} itemLabel="failed threads" />
    </section>
  );
}
