import { CheckCheck, SearchX, TriangleAlert } from "lucide-react";
import { useEffect } from "react";
import { Link, useLocation, useSearch } from "wouter";
import { useShortcuts } from "../parts/keys.js";
import { EmptyState, Heading, QueryBoundary } from "../parts/layout.js";
import { NeedsAttention, useAttentionItems } from "./checking.js";
import { Filters, useFilters } from "./filters.js";
import { AnswerableThreads, useAnswerableThreads } from "./interrupted.js";
import { LoadMoreButton, MY_PENDING_QUERY, Rows, usePagedList } from "./list.js";
import { lastPositions } from "./queue-state.js";

export function useRowKeys() {
  useShortcuts("j, k", (_event, hotkey) => {
    const rows = [...document.querySelectorAll<HTMLElement>("a.row")];
    const index = rows.indexOf(document.activeElement as HTMLElement);
    rows[Math.max(0, index + (hotkey === "j" ? 1 : -1))]?.focus();
  });
}

/** Focuses the row that was last open, or its successor, so that J and K continue from there. */
function useRestoredPosition(href: string, isLoaded: boolean) {
  useEffect(() => {
    const position = lastPositions.get(href);
    if (!isLoaded || !position) return;
    // After the navigation has scrolled to the top.
    const frame = requestAnimationFrame(() => {
      lastPositions.clear();
      const rows = [...document.querySelectorAll<HTMLElement>("[data-position]")];
      (rows.find(({ dataset }) => (dataset.position as string) >= position) ?? rows.at(-1))?.focus();
    });
    return () => cancelAnimationFrame(frame);
  }, [href, isLoaded]);
}

export function NoMatch() {
  const [path] = useLocation();
  return (
    <EmptyState icon={SearchX} title="No request matches">
      Filters other than the search match whole values. <Link href={path}>Clear the filters</Link>
    </EmptyState>
  );
}

export function InboxPage() {
  const { query, status, filtered } = useFilters();
  const search = useSearch() && location.search;
  const source = { href: `/${search}`, query: { ...(!status && MY_PENDING_QUERY), ...query } };
  const list = usePagedList("/v1/inbox", source.query, 2000);
  useRestoredPosition(source.href, list.data !== undefined);
  const attentionItems = useAttentionItems();
  const answerableThreads = useAnswerableThreads();
  useRowKeys();
  const rows = list.data ?? [];
  const decidableRows = status ? rows : rows.filter((row) => row.can.decide);
  const otherRows = status ? [] : rows.filter((row) => !row.can.decide);
  return (
    <div className="page narrow">
      <div className="page-head">
        <div>
          <Heading>Inbox</Heading>
          <p className="muted" role="status">
            {decidableRows.length && !status
              ? `${decidableRows.length}${list.hasNextPage ? "+" : ""} for you to decide, nearest deadline first`
              : "What agents ask to do"}
          </p>
        </div>
        {attentionItems.total && (
          <a href="#checking" className="badge doubt">
            <TriangleAlert /> {attentionItems.total} to check
          </a>
        )}
      </div>
      <Filters defaultLabel="For me" actions={rows.map((row) => row.action)} />
      <QueryBoundary query={list}>
        {() =>
          decidableRows.length ? (
            <Rows waiting rows={decidableRows} source={source} />
          ) : list.hasNextPage ? (
            <p className="muted">None of the first {rows.length} needs your approval.</p>
          ) : filtered ? (
            <NoMatch />
          ) : answerableThreads.data?.length ? null : (
            <EmptyState icon={CheckCheck} title="Nothing is waiting for you">
              New requests appear here automatically. <Link href="/?status=pending">See all that are open</Link>
            </EmptyState>
          )
        }
      </QueryBoundary>
      {!filtered && <AnswerableThreads list={answerableThreads} />}
      {otherRows.length > 0 && (
        <section className="group" aria-label="Waiting for others">
          <h2>Waiting for others</h2>
          <Rows waiting rows={otherRows} />
        </section>
      )}
      <LoadMoreButton of={list} itemLabel="requests" />
      <NeedsAttention {...attentionItems} />
    </div>
  );
}
