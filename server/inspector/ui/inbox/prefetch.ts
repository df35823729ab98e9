import { BASE_URL, queryClient } from "../api.js";
import { ATTENTION_QUERIES } from "./checking.js";
import { INTERRUPTED_QUERY } from "./interrupted.js";
import { createListOptions, MY_PENDING_QUERY } from "./list.js";

/** Requests the inbox's lists in parallel with the session, which the page waits for before it renders. */
export function prefetchInbox() {
  if (location.pathname !== BASE_URL.pathname) return;
  const { unknown, stranded, failed } = ATTENTION_QUERIES;
  const lists = [
    ...(location.search ? [unknown] : [MY_PENDING_QUERY, unknown]).map((query) =>
      createListOptions("/v1/inbox", query),
    ),
    ...[INTERRUPTED_QUERY, stranded, failed].map((query) => createListOptions("/v1/threads", query)),
  ];
  for (const options of lists) void queryClient.prefetchInfiniteQuery(options);
}
