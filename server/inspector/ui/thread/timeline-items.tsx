import { Link } from "wouter";
import type { OperationView } from "../../../common/schemas/audit.js";
import type { InboxRow } from "../../../common/schemas/inspector.js";
import type { EventView, RequestView } from "../../../common/schemas/requests.js";
import { getRequestPath, getThreadPath, useApiQuery } from "../api.js";
import { formatDuration, formatRequirements, getOwnProperty, humanizeName, toNonEmptyString } from "../format.js";
import { RequestRow } from "../inbox/list.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import { Value } from "../parts/value.js";

const formatElapsed = (ms: number) =>
  ms < 1000 ? `${ms} ms` : ms < 10_000 ? `${(ms / 1000).toFixed(1)} s` : formatDuration(ms);

const Content = ({ of: content }: { of: unknown }) =>
  typeof content === "string" ? <Text>{content}</Text> : <Value of={content} />;

export const MessageItem = (props: { author: string; content: unknown; at?: string; isStreaming?: boolean }) => (
  <li className={`said ${props.author.toLowerCase()}`} aria-busy={props.isStreaming}>
    <div className="spread">
      <h3>{props.author}</h3>
      <small>{props.isStreaming ? "Writing…" : props.at && <Timestamp at={props.at} />}</small>
    </div>
    <Content of={props.content} />
  </li>
);

export const ToolItem = ({ label, content, durationMs }: { label: string; content: unknown; durationMs?: number }) => (
  <li className="said tool">
    <details>
      <summary>
        <Text>{durationMs === undefined ? label : `${label} · ${formatElapsed(durationMs)}`}</Text>
      </summary>
      <Content of={content} />
    </details>
  </li>
);

/** The time from the last attempt's claim to its outcome. */
function ExecutionTime({ row }: { row: InboxRow }) {
  const path = `/v1${getRequestPath(row.id)}/events`;
  const events = useApiQuery<{ items: EventView[] }>(path, { revision: row.outcome, staleTime: Infinity }).data?.items;
  const [claimed, finished] = ["claimed", "finished"].map((type) => events?.findLast((event) => event.type === type));
  if (!claimed || !finished || finished.seq < claimed.seq) return null;
  return (
    <small className="request-note">Ran for {formatElapsed(Date.parse(finished.at) - Date.parse(claimed.at))}</small>
  );
}

function describeWait({ status, outcome, ruling, reason }: RequestView) {
  if (outcome === "unknown") return "Its outcome is unknown, and must be settled.";
  if (status !== "pending" || ruling.kind !== "review") return reason;
  return `${ruling.reason ?? "The policy requires approval."}\nNeeds ${formatRequirements(ruling)}`;
}

/** `request` is set while the thread waits on it. */
export function RequestItem({ row, request }: { row: InboxRow; request?: RequestView }) {
  const waitReason = request && describeWait(request);
  return (
    <li className="rows">
      <RequestRow row={row} />
      {waitReason && (
        <small className="request-note">
          <strong>Why it waits:</strong> <Text>{waitReason}</Text>
        </small>
      )}
      {row.outcome && <ExecutionTime row={row} />}
    </li>
  );
}

const OPERATION_LABELS = {
  "thread.cancelled": "cancelled the thread",
  "thread.retried": "retried the thread",
  "thread.resumed": "answered a question",
  "thread.forked": "forked this thread as",
  "thread.created_by_fork": "forked this thread from",
  "thread.superseded": "sent new input, which cancelled what was waiting",
  "thread.state_updated": "updated the state",
  "thread.branched": "continued from an earlier checkpoint",
};

function describeOperation({ type, facts }: OperationView) {
  if (facts.interruptId === "breakpoint") return "continued from a breakpoint";
  if (facts.editCheckpointId) return "edited the state and forked this thread from";
  if (type === "thread.cancelled" && facts.runId) return "cancelled a run";
  return String(getOwnProperty(OPERATION_LABELS, type) ?? humanizeName(type.replace(".", " ")));
}

export const ThreadLink = ({ id }: { id: string }) => (
  <Link href={getThreadPath(id)}>
    <Text>{id}</Text>
  </Link>
);

export function OperationItem({ operation }: { operation: OperationView }) {
  const { actor = "The service", at, facts, content } = operation;
  const linkedId = toNonEmptyString(facts.forkId ?? facts.sourceThreadId);
  const reason = toNonEmptyString(getOwnProperty(content, "reason"));
  return (
    <li className="operation">
      <div className="spread">
        <span>
          <strong>
            <Text>{actor}</Text>
          </strong>{" "}
          {describeOperation(operation)} {linkedId && <ThreadLink id={linkedId} />}
        </span>
        <small>
          <Timestamp at={at} />
        </small>
      </div>
      {reason && (
        <blockquote>
          <Text>{reason}</Text>
        </blockquote>
      )}
    </li>
  );
}
