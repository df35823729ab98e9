import type { ThreadView } from "../../../common/schemas/threads.js";
import { ThreadRows } from "../thread/row.js";
import { LoadMoreButton, usePagedList } from "./list.js";

export const INTERRUPTED_QUERY = { answerable: true, limit: 20 };

/** The threads that wait on an interrupt that the user may resume. */
export const useAnswerableThreads = () => usePagedList<ThreadView>("/v1/threads", INTERRUPTED_QUERY, 5000);

export const AnswerableThreads = ({ list }: { list: ReturnType<typeof useAnswerableThreads> }) =>
  (Boolean(list.data?.length) || list.hasNextPage) && (
    <section className="group" aria-label="Threads that wait for your answer">
      <h2>Threads that wait for your answer</h2>
      {Boolean(list.data?.length) && <ThreadRows threads={list.data ?? []} />}
      <LoadMoreButton of={list} itemLabel="threads" />
    </section>
  );
