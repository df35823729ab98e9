// The JSON forms of LangGraph's server API.
import { BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph";
import type { Context } from "hono";
import { getErrorMessage } from "../../../nodes/common/errors.js";
import type { RunView } from "../../common/schemas/streams.js";
import { stringifyValues, toPlainValue } from "../../runner/values.js";
import { getRunMetadata } from "../../services/chat/chat-run-service.js";

/** Unlike `/v1`, this API serves every field of a message. */
function toJsonValue(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key];
  if (!BaseMessage.isInstance(original)) return toPlainValue.call(this, key, value);
  const { type, data } = original.toDict();
  return { ...data, type };
}

export const toJson = (value: unknown) => stringifyValues(value, toJsonValue);

export const sendJson = (c: Context, value: unknown) =>
  c.body(toJson(value), 200, { "Content-Type": "application/json" });

/** Keeps the fields that `select` names. `values.<key>` keeps one key of the values. */
export function selectFields(item: object, select: string[] | undefined): object {
  if (!select?.length) return item;
  const selected = Object.entries(item).filter(([key]) => select.includes(key));
  const values = Object.entries(("values" in item && item.values) || {}).filter(([key]) =>
    select.includes(`values.${key}`),
  );
  return { ...(values.length && { values: Object.fromEntries(values) }), ...Object.fromEntries(selected) };
}

export function toCheckpoint(config: RunnableConfig | undefined) {
  const { thread_id, checkpoint_id = null, checkpoint_ns = "", checkpoint_map = null } = config?.configurable ?? {};
  return thread_id === undefined ? null : { thread_id, checkpoint_id, checkpoint_ns, checkpoint_map };
}

export const toThreadState = (snapshot: StateSnapshot): object => ({
  values: snapshot.values,
  next: snapshot.next,
  tasks: snapshot.tasks.map(({ id, name, error, interrupts, path, state, result }) => ({
    id,
    name,
    path,
    interrupts,
    error: error == null ? null : getErrorMessage(error),
    checkpoint: state && !("tasks" in state) ? toCheckpoint(state) : null,
    state: state && "tasks" in state ? toThreadState(state) : null,
    result: result ?? null,
  })),
  metadata: snapshot.metadata ?? {},
  created_at: snapshot.createdAt ?? null,
  checkpoint: toCheckpoint(snapshot.config),
  parent_checkpoint: toCheckpoint(snapshot.parentConfig),
});

/** LangGraph calls a run that paused successful, and one that was cancelled interrupted. */
export const RUN_STATUSES = {
  running: "running",
  interrupted: "success",
  success: "success",
  error: "error",
  cancelled: "interrupted",
} as const satisfies Record<RunView["status"], string>;

/** A run that a decision started has no metadata. */
export const getRunModes = (run: RunView) =>
  getRunMetadata(run).streamModes ?? run.modes.map((mode) => (mode === "messages" ? "messages-tuple" : mode));

export const toRun = (run: RunView, threadId: string, graph: string) => ({
  run_id: run.id,
  thread_id: threadId,
  assistant_id: graph,
  created_at: run.createdAt,
  updated_at: run.endedAt ?? run.createdAt,
  status: RUN_STATUSES[run.status],
  metadata: getRunMetadata(run).client ?? {},
  multitask_strategy: getRunMetadata(run).strategy ?? "enqueue",
  kwargs: { stream_mode: getRunModes(run), subgraphs: run.subgraphs, resumable: true },
});

export const toError = (error: RunView["error"]) => ({
  error: error?.code ?? "graph_error",
  message: error?.message ?? "The run failed.",
});
