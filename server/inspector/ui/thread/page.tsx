import { Workflow } from "lucide-react";
import { useMemo } from "react";
import type { StepsView } from "../../../common/schemas/inspector.js";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { StatusBadge } from "../parts/badges.js";
import { Alert, Card, Heading, QueryBoundary } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import "../styles/thread.css";
import { Controls } from "./controls.js";
import { GraphDiagram } from "./graph.js";
import { Interrupts } from "./interrupts.js";
import { formatNodePaths } from "./path.js";
import { useGraph, useSteps, useThread } from "./queries.js";
import { getGraphLabel } from "./row.js";
import { Steps } from "./steps.js";
import { Timeline } from "./timeline.js";
import { ThreadLink } from "./timeline-items.js";

type Tasks = StepsView["openTasks"];

/** Where the thread waits, runs or failed. A failure aborts the parallel tasks, which are not its cause. */
function selectActiveTasks({ status, next }: ThreadView, openTasks: Tasks | undefined): Tasks {
  if (status === "done") return [];
  if (!openTasks?.length) return next.map((node) => ({ path: [node], hasFailed: false }));
  const failedTasks = openTasks.filter(({ hasFailed }) => hasFailed);
  return status === "failed" && failedTasks.length ? failedTasks : openTasks;
}

function Failure({ thread: { error, starter, can }, tasks }: { thread: ThreadView; tasks: Tasks }) {
  if (!error) return null;
  const cause = can.inspect
    ? error.message
    : `The cause can quote the thread’s state. Only its starter, ${starter}, and users whom the service’s mayInspect option allows can read it.`;
  return (
    <Alert tone="bad">
      <strong>
        <Text>{tasks.length ? `Failed at ${formatNodePaths(tasks)}` : "Failed"}</Text>
      </strong>{" "}
      <code>{error.code}</code>
      <p>{cause && <Text>{cause}</Text>}</p>
    </Alert>
  );
}

function Origin({ thread }: { thread: ThreadView }) {
  const { subject, starter, forkedFrom, createdAt } = thread;
  const origin = forkedFrom ? `acts for ${starter} · forked by ${forkedFrom.by} from ` : `started by ${starter}`;
  return (
    <p className="muted">
      <Text>{[getGraphLabel(thread), subject, origin].filter(Boolean).join(" · ")}</Text>
      {forkedFrom && <ThreadLink id={forkedFrom.threadId} />} · <Timestamp at={createdAt} />
    </p>
  );
}

function Thread({ thread }: { thread: ThreadView }) {
  const { id, status, reason } = thread;
  const graph = useGraph(id);
  const { steps = [], openTasks } = useSteps(id).data ?? {};
  const activeTasks = useMemo(() => selectActiveTasks(thread, openTasks), [thread, openTasks]);
  return (
    <div className="page thread">
      <div className="title">
        <span className="tile plain">
          <Workflow />
        </span>
        <div>
          <Heading>{`Thread ${id}`}</Heading>
          <Origin thread={thread} />
        </div>
        <span role="status">
          <StatusBadge of={status} />
        </span>
      </div>
      <Failure thread={thread} tasks={activeTasks} />
      {reason && (
        <Alert tone="warn">
          <Text>{reason}</Text>
        </Alert>
      )}
      <Controls thread={thread} />
      <div className="columns">
        <div className="stack">
          <Interrupts thread={thread} />
          <Timeline thread={thread} steps={steps} />
          <Steps thread={thread} />
        </div>
        <Card title="Graph">
          <QueryBoundary query={graph}>
            {(data) => <GraphDiagram graph={data} {...{ thread, steps, activeTasks }} />}
          </QueryBoundary>
        </Card>
      </div>
    </div>
  );
}

export default function ThreadPage({ id }: { id: string }) {
  const thread = useThread(id);
  return (
    <QueryBoundary page query={thread}>
      {(data) => <Thread thread={data} />}
    </QueryBoundary>
  );
}
