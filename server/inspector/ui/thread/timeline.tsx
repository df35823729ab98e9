import { useState } from "react";
import type { StepView } from "../../../common/schemas/inspector.js";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { formatCount, getOwnProperty } from "../format.js";
import { LoadMoreButton, usePagedList } from "../inbox/list.js";
import { Card, QueryBoundary } from "../parts/layout.js";
import { buildTimeline, type Entry, listMessages } from "./entries.js";
import { formatNodePath, listLineage } from "./path.js";
import { getPollInterval, useOperations, useThreadState } from "./queries.js";
import { listFinishedTasks } from "./tasks.js";
import { MessageItem, OperationItem, RequestItem, ToolItem } from "./timeline-items.js";
import { useStreamedMessages } from "./tokens.js";

const PAGE_SIZE = 50;

function Item({ entry: { key: _key, ...entry }, thread }: { entry: Entry; thread: ThreadView }) {
  if (entry.type === "message") return <MessageItem {...entry} />;
  if (entry.type === "tool") return <ToolItem {...entry} />;
  if (entry.type === "operation") return <OperationItem {...entry} />;
  return <RequestItem row={entry.row} request={thread.requests.find(({ id }) => id === entry.row.id)} />;
}

/** A component of its own, so that a token renders nothing else. */
function StreamedMessages({ thread }: { thread: ThreadView }) {
  const texts = useStreamedMessages(thread);
  const storedIds = new Set(listMessages(thread.values).map((message) => getOwnProperty(message, "id")));
  return [...texts].map(
    ([id, text]) => !storedIds.has(id) && <MessageItem key={id} author="Agent" content={text} isStreaming />,
  );
}

export function Timeline({ thread, steps }: { thread: ThreadView; steps: StepView[] }) {
  const requests = usePagedList("/v1/inbox", { thread: thread.id, limit: 200 }, getPollInterval(thread));
  const operations = useOperations(thread.id).data ?? [];
  const isPaused = thread.status === "waiting" || thread.status === "failed";
  const state = useThreadState(thread, { enabled: isPaused }).data;
  // The result of a parallel branch enters the state only when its whole step has finished.
  const finishedTasks = isPaused ? listFinishedTasks(state) : [];
  const [visibleCount, setVisibleCount] = useState(PAGE_SIZE);
  return (
    <Card title="Timeline">
      {!thread.can.inspect && <p className="muted">You see this thread’s requests and steps, but not its messages.</p>}
      <QueryBoundary query={requests}>
        {(rows) => {
          const entries = buildTimeline(thread.values, rows, listLineage(steps), operations);
          const startIndex = Math.max(0, entries.length - visibleCount);
          return (
            <>
              {startIndex > 0 && (
                <button type="button" className="more" onClick={() => setVisibleCount(visibleCount * 3)}>
                  {formatCount(startIndex, "earlier item")}. Show more
                </button>
              )}
              {!entries.length && !finishedTasks.length && <p className="muted">No messages or requests so far.</p>}
              <ol className="timeline">
                {entries.slice(startIndex).map((entry) => (
                  <Item key={entry.key} entry={entry} thread={thread} />
                ))}
                {finishedTasks.map(({ id, path, result }) => (
                  <ToolItem key={id} label={`Result of the parallel node ${formatNodePath(path)}`} content={result} />
                ))}
                <StreamedMessages thread={thread} />
              </ol>
            </>
          );
        }}
      </QueryBoundary>
      <LoadMoreButton of={requests} itemLabel="requests" />
    </Card>
  );
}
