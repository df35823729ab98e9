import { ArrowLeft, ChevronLeft, ChevronRight } from "lucide-react";
import { useEffect, useState } from "react";
import { Link, useLocation } from "wouter";
import type { InboxRow } from "../../../common/schemas/inspector.js";
import type { RequestView } from "../../../common/schemas/requests.js";
import { getRequestPath } from "../api.js";
import { getRequestTitle } from "../format.js";
import { MY_PENDING_QUERY, usePagedList } from "../inbox/list.js";
import { createQueueState, getSortKey, lastPositions, type QueueState } from "../inbox/queue-state.js";
import { useAwaitingInputPause } from "../parts/guard.js";
import { useShortcuts } from "../parts/keys.js";
import { Alert } from "../parts/layout.js";
import { Text } from "../parts/text.js";

const DEFAULT_SOURCE = { href: "/", query: MY_PENDING_QUERY };

function describeDecision(request: RequestView) {
  const verb = request.status === "pending" ? "voted for" : request.status;
  return `You ${verb}: ${[getRequestTitle(request), request.subject].filter(Boolean).join(" · ")}.`;
}

/** A request's neighbours in the list that it was opened from, also after it is decided. `next` wraps around. */
export function useQueue(request: RequestView) {
  const [, navigate] = useLocation();
  const [{ source = DEFAULT_SOURCE, position, lastDecision }] = useState(() => ({
    position: getSortKey(request, MY_PENDING_QUERY),
    ...(history.state as QueueState | null),
  }));
  const list = usePagedList("/v1/inbox", source.query, 10_000);
  const isPendingList = source.query.status === "pending";
  const others = (list.data ?? []).filter(
    (row) => row.id !== request.id && (row.can.decide || !("mine" in source.query)),
  );
  const index = others.filter((row) => getSortKey(row, source.query) < position).length;
  const needsNextPage = index === others.length && list.hasNextPage;
  useEffect(() => {
    if (needsNextPage && !list.isFetching && !list.isError) void list.fetchNextPage();
  });
  useEffect(() => void lastPositions.set(source.href, position), [source, position]);
  const following = needsNextPage ? [] : [...others.slice(index), ...others.slice(0, index)];
  const toLink = (row?: InboxRow) => row && { href: getRequestPath(row.id), state: createQueueState(row, source) };
  return {
    previous: toLink(others[index - 1]),
    next: toLink(following[0]),
    listHref: source.href,
    remainingText: `${others.length}${list.hasNextPage ? "+" : ""} more${isPendingList ? " to decide" : ""}`,
    lastDecision,
    isAwaitingInputPause: useAwaitingInputPause(Boolean(lastDecision)),
    /** Opens the next decidable request. One that was opened by a link, and not from a list, stays open. */
    advance(decided: RequestView) {
      const link = source !== DEFAULT_SOURCE && toLink(following.find((row) => row.can.decide));
      const lastDecision = { id: decided.id, summary: describeDecision(decided) };
      if (link) navigate(link.href, { state: { ...link.state, lastDecision } });
    },
  };
}

export type Queue = ReturnType<typeof useQueue>;

/** `busy` disables the shortcuts, so that a keystroke cannot discard an open form. */
export function Pager({ queue, busy }: { queue: Queue; busy: boolean }) {
  const { previous, next, listHref, remainingText } = queue;
  const [, navigate] = useLocation();
  useShortcuts(
    "j, k, i",
    (_event, hotkey) => {
      const to = { j: next, k: previous, i: { href: listHref, state: null } }[hotkey];
      if (to) navigate(to.href, { state: to.state });
    },
    { enabled: !busy && !queue.isAwaitingInputPause },
  );
  return (
    <nav className="pager" aria-label="Requests">
      <Link href={listHref} className="back">
        <ArrowLeft /> Inbox
      </Link>
      {next && <small>{remainingText}</small>}
      {previous && (
        <Link {...previous} className="button square" aria-label="Previous request" aria-keyshortcuts="K">
          <ChevronLeft />
        </Link>
      )}
      {next && (
        <Link {...next} className="button square" aria-label="Next request" aria-keyshortcuts="J">
          <ChevronRight />
        </Link>
      )}
    </nav>
  );
}

export const LastDecision = ({ queue: { lastDecision } }: { queue: Queue }) =>
  lastDecision && (
    <div role="status">
      <Alert tone="good">
        <Text>{lastDecision.summary}</Text> <Link href={getRequestPath(lastDecision.id)}>See its outcome</Link>. This is
        the next request.
      </Alert>
    </div>
  );
