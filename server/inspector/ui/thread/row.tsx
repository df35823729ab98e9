import { MessageCircleQuestion, Workflow } from "lucide-react";
import { Link } from "wouter";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { truncateToLine } from "../../../common/truncate.js";
import { getThreadPath } from "../api.js";
import { getOwnProperty, toNonEmptyString } from "../format.js";
import { StatusBadge } from "../parts/badges.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";

export const getGraphLabel = ({ graph }: ThreadView) => (graph === "$call" ? "One proposed call" : graph);

export const isBreakpoint = ({ id }: { id: string }) => id === "breakpoint";

function describeState({ reason, error, interrupts: [interrupt] }: ThreadView) {
  if (!interrupt) return reason ?? error?.message ?? error?.code;
  if (isBreakpoint(interrupt)) return "Paused at a breakpoint";
  const { value } = interrupt;
  const texts = [value, getOwnProperty(value, "question"), getOwnProperty(value, "message")];
  return texts.map(toNonEmptyString).find(Boolean) ?? "Asks a question";
}

export function ThreadRow({ thread }: { thread: ThreadView }) {
  const { id, subject, starter, forkedFrom, interrupts } = thread;
  const origin = forkedFrom ? `forked by ${forkedFrom.by}` : `started by ${starter}`;
  const state = describeState(thread);
  return (
    <Link href={getThreadPath(id)} className="row">
      <span className={interrupts.length ? "tile doubt" : "tile plain"}>
        {interrupts.length ? <MessageCircleQuestion /> : <Workflow />}
      </span>
      <span className="row-main">
        <span className="row-title">
          <strong>
            <Text>{id}</Text>
          </strong>{" "}
          {state && <Text>{truncateToLine(state, 200)}</Text>}
        </span>
        <small>
          <Text>{[getGraphLabel(thread), subject, origin].filter(Boolean).join(" · ")}</Text>
        </small>
      </span>
      <span className="row-end">
        <StatusBadge of={thread.status} />
        <Timestamp at={thread.createdAt} />
      </span>
    </Link>
  );
}

export const ThreadRows = ({ threads }: { threads: ThreadView[] }) => (
  <ul className="rows">
    {threads.map((thread) => (
      <li key={thread.id}>
        <ThreadRow thread={thread} />
      </li>
    ))}
  </ul>
);
