import { infiniteQueryOptions, keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import type { Page } from "../../../common/schemas/common.js";
import type { InboxRow } from "../../../common/schemas/inspector.js";
import { appendQuery, get, getRequestPath, type Query } from "../api.js";
import { useFallbackInterval } from "../changes.js";
import { capitalizeText, formatVoteCount, getActorName, humanizeName } from "../format.js";
import { StatusBadge, TierIcon, TierName } from "../parts/badges.js";
import { Text } from "../parts/text.js";
import { TimeLeft, Timestamp } from "../parts/time.js";
import { createQueueState, type QueueSource } from "./queue-state.js";

const nameList = new Intl.ListFormat("en");

export const MY_PENDING_QUERY = { status: "pending", mine: true };

export const createListOptions = <Item,>(path: string, query: Query) =>
  infiniteQueryOptions({
    queryKey: [path, query],
    queryFn: ({ pageParam: cursor }) => get<Page<Item>>(appendQuery(path, { ...query, cursor })),
    initialPageParam: null as string | null,
    getNextPageParam: ({ cursor }) => cursor,
    // A list that was just prefetched is not requested again when its page renders.
    staleTime: 1000,
  });

/** A paginated list. It is refetched every `pollIntervalMs`, unless the event stream announces its changes. */
export function usePagedList<Item = InboxRow>(path: string, query: Query, pollIntervalMs: number) {
  const fallbackInterval = useFallbackInterval(pollIntervalMs);
  return useInfiniteQuery({
    ...createListOptions<Item>(path, query),
    select: ({ pages }) => pages.flatMap(({ items }) => items),
    placeholderData: keepPreviousData,
    refetchInterval: path === "/v1/inbox" ? fallbackInterval : pollIntervalMs,
  });
}

type List = Pick<ReturnType<typeof usePagedList>, "hasNextPage" | "isFetchingNextPage"> & {
  fetchNextPage: () => unknown;
};

export const LoadMoreButton = ({ of: list, itemLabel }: { of: List; itemLabel: string }) =>
  list.hasNextPage && (
    <button type="button" className="more" disabled={list.isFetchingNextPage} onClick={() => list.fetchNextPage()}>
      Show more {itemLabel}
    </button>
  );

/** `waiting` hides the Pending badge, which is redundant in the inbox. */
export function RequestRow({ row, waiting, source }: { row: InboxRow; waiting?: boolean; source?: QueueSource }) {
  const state = source && createQueueState(row, source);
  const { title, gist, status, outcome, votes, quorum, decided } = row;
  const details = [
    title && row.action,
    row.subject,
    `from ${row.requester}`,
    row.version > 1 && `version ${row.version}`,
    status === "pending" && quorum !== 1 && `votes: ${formatVoteCount(votes.length, quorum)}`,
    decided && `${status} by ${nameList.format((status === "approved" ? votes : [decided]).map(getActorName))}`,
    status === "approved" && quorum === 0 && "allowed by policy",
  ];
  return (
    <Link href={getRequestPath(row.id)} className="row" state={state} data-position={state?.position}>
      <TierIcon tier={row.tier} />
      <span className="row-main">
        <span className="row-title">
          <strong>
            <Text>{title ?? capitalizeText(humanizeName(row.action))}</Text>
          </strong>{" "}
          {!title && <Text>{gist}</Text>}
        </span>
        <small>
          <TierName tier={row.tier} /> · <Text>{details.filter(Boolean).join(" · ")}</Text>
        </small>
      </span>
      <span className="row-end">
        {!(waiting && status === "pending") && <StatusBadge of={outcome ?? status} />}
        {status === "pending" ? <TimeLeft until={row.expiresAt} /> : <Timestamp at={row.createdAt} />}
      </span>
    </Link>
  );
}

export const Rows = ({ rows, ...props }: { rows: InboxRow[]; waiting?: boolean; source?: QueueSource }) => (
  <ul className="rows">
    {rows.map((row) => (
      <li key={row.id}>
        <RequestRow row={row} {...props} />
      </li>
    ))}
  </ul>
);
