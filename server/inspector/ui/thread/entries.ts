// Merges a thread's messages, requests and audit events into one sequence.
import type { OperationView } from "../../../common/schemas/audit.js";
import type { InboxRow, StepView } from "../../../common/schemas/inspector.js";
import { getOwnProperty, isRecord, toNonEmptyString } from "../format.js";

export type Entry = { key: string; at?: string } & (
  | { type: "message"; author: string; content: unknown }
  | { type: "tool"; label: string; content: unknown; durationMs?: number }
  | { type: "request"; row: InboxRow }
  | { type: "operation"; operation: OperationView }
);

const ROLE_LABELS = { human: "User", user: "User", ai: "Agent", assistant: "Agent", system: "System" };

const toArray = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const listMessages = (values: unknown) => toArray(getOwnProperty(values, "messages"));

const isTextBlock = (block: unknown) => getOwnProperty(block, "type") === "text";

export function getMessageText(content: unknown): string {
  if (typeof content === "string") return content;
  const textBlocks = toArray(content).filter(isTextBlock);
  return textBlocks.map((block) => getOwnProperty(block, "text")).join("");
}

/** For each message id, the time of the step that added it and that step's duration. */
function indexMessageTimes(lineage: StepView[]) {
  const entries = lineage.flatMap(({ createdAt, source, messageIds = [] }, index) => {
    const startedAt = source === "loop" ? lineage[index - 1]?.createdAt : undefined;
    const durationMs = startedAt ? Math.max(0, Date.parse(createdAt) - Date.parse(startedAt)) : undefined;
    return messageIds.map((id) => [id, { at: createdAt, durationMs }] as const);
  });
  return new Map<unknown, { at: string; durationMs?: number }>(entries);
}

/** Each request follows the call that made it. */
function listMessageEntries(messages: unknown[], rows: InboxRow[], lineage: StepView[]): Entry[] {
  // Providers repeat the ids of calls, so each id has a queue.
  const rowsByCall = Map.groupBy(rows, (row) => JSON.stringify([row.toolCallId, row.action]));
  const times = indexMessageTimes(lineage);
  let hasRequest = false;
  return messages.flatMap((message, index): Entry[] => {
    const getField = (name: string) => getOwnProperty(message, name);
    const role = String(getField("type") ?? getField("role"));
    const content = isRecord(message) ? message.content : message;
    const { at, durationMs } = times.get(getField("id")) ?? {};
    const key = `message ${index}`;
    if (role === "tool") {
      const label = `${getField("status") === "error" ? "Error from" : "Result of"} ${getField("name") ?? "a tool"}`;
      // The step of a request includes its wait for approval, so the request shows its own duration.
      return [{ type: "tool", key, at, label, content, durationMs: hasRequest ? undefined : durationMs }];
    }
    const calls = toArray(getField("tool_calls")).flatMap((call, callIndex): Entry[] => {
      const [id, name, args] = ["id", "name", "args"].map((field) => getOwnProperty(call, field));
      const row = rowsByCall.get(JSON.stringify([id, name]))?.shift();
      const entry: Entry = { type: "tool", key: `${key} ${callIndex}`, at, label: `Call to ${name}`, content: args };
      return row ? [entry, { type: "request", key: row.id, at, row }] : [entry];
    });
    hasRequest = calls.some(({ type }) => type === "request");
    const body = Array.isArray(content) && content.every(isTextBlock) ? getMessageText(content) : content;
    if (!toNonEmptyString(body) && !toArray(body).length) return calls;
    const author = String(getOwnProperty(ROLE_LABELS, role) ?? "Message");
    return [{ type: "message", key, at, author, content: body }, ...calls];
  });
}

/** Messages keep their order, and the other entries are inserted by time. */
export function buildTimeline(values: unknown, rows: InboxRow[], lineage: StepView[], operations: OperationView[]) {
  const oldestFirst = rows.toSorted((first, second) => first.createdAt.localeCompare(second.createdAt));
  const messageEntries = listMessageEntries(listMessages(values), oldestFirst, lineage);
  const usedKeys = new Set(messageEntries.map(({ key }) => key));
  const others = [
    ...oldestFirst.map((row) => ({ type: "request", key: row.id, at: row.createdAt, row }) as const),
    ...operations.map(
      (operation) => ({ type: "operation", key: `event ${operation.seq}`, at: operation.at, operation }) as const,
    ),
  ]
    .filter(({ key }) => !usedKeys.has(key))
    .sort((first, second) => first.at.localeCompare(second.at));
  const entries: Entry[] = [];
  let otherIndex = 0;
  for (const entry of messageEntries) {
    for (let other = others[otherIndex]; other && entry.at && other.at < entry.at; other = others[++otherIndex]) {
      entries.push(other);
    }
    entries.push(entry);
  }
  return [...entries, ...others.slice(otherIndex)];
}
