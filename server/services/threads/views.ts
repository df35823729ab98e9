// Builds the redacted API representations of a thread and its checkpoints.

import type { z } from "zod";
import { isPlainObject } from "../../../nodes/common/json.js";
import { hasEnded } from "../../../nodes/domain/request.js";
import { listRestrictedSecrets, redactState, type Secret } from "../../../nodes/domain/secrets.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { createCheckpointerConfig } from "../../../nodes/execution/langgraph/config.js";
import { getPregel } from "../../../nodes/execution/langgraph/structure.js";
import { isStarter, maySee } from "../../auth/permissions.js";
import type { PageQuery } from "../../common/schemas/common.js";
import type { CheckpointView, ThreadView } from "../../common/schemas/threads.js";
import type { Registry } from "../../runner/registry.js";
import { loadSecrets, loadThreadSecrets, type SecretsDependencies } from "../../runner/secrets.js";
import { toPlainValues } from "../../runner/values.js";
import { type CheckpointRow, ThreadSaver } from "../../store/checkpointer/thread-saver.js";
import type { Db } from "../../store/db.js";
import { hasCapableReplica } from "../../store/leases.js";
import { listCheckpoints } from "../../store/threads.js";
import type { Thread } from "../../store/types.js";
import { toIsoTime, toRequestView } from "../requests/views.js";
import type { ThreadAccess } from "./access.js";

export const MAX_PAGE_CHARACTERS = 16_000_000;
const CHECKPOINT_BATCH_SIZE = 100;

/** Returns the secrets to redact in the state: none for the starter, who supplied every secret that it contains. */
export async function loadStateSecrets(
  dependencies: SecretsDependencies,
  { thread, user, permissions }: ThreadAccess,
): Promise<Secret[]> {
  if (!permissions.inspect || isStarter(user, thread)) return [];
  return listRestrictedSecrets(user, await loadSecrets(dependencies, thread.id));
}

export class ThreadViews {
  constructor(private readonly dependencies: { db: Db; registry: Registry }) {}

  /** Returns the stored status, or `stranded` if no replica can run the thread. */
  async getEffectiveStatus({ status, requirements, state }: Thread): Promise<Pick<ThreadView, "status" | "reason">> {
    const { db, registry } = this.dependencies;
    const missing = status === "running" || status === "waiting" ? registry.findMissingCapabilities(requirements) : [];
    if (missing.length && !(await hasCapableReplica(db, requirements))) {
      const reason = `No replica has the ${missing.join(", or the ")}. Deploy one, or cancel the thread.`;
      return { status: "stranded", reason };
    }
    if (status !== "running" || !state.failureCount) return { status };
    return { status, reason: "The last run was aborted by an error, which is in the log. A retry is scheduled." };
  }

  /** `graphState` defaults to the state at the snapshot's checkpoint, if it has one. */
  async loadThread(access: ThreadAccess, graphState?: { values?: unknown; next?: string[] }): Promise<ThreadView> {
    const { thread, user, permissions, checkpoint } = access;
    const { id, graph, subject, status, state } = thread;
    graphState ??= checkpoint ? await this.#readGraphState(thread, { head: checkpoint }) : {};
    const interrupts = status === "waiting" ? (state.interrupts ?? []) : [];
    const requests = access.requests.filter((request) => !hasEnded(request) && maySee(user, request));
    const secrets = requests.length ? await loadThreadSecrets(this.dependencies, thread, access.requests) : [];
    const values = this.#pickOutputValues(thread, graphState.values);
    const stateSecrets =
      values || state.error || interrupts.length ? await loadStateSecrets(this.dependencies, access) : [];
    return {
      id: toPublicThreadId(id),
      graph,
      subject,
      starter: state.starter.id,
      forkedFrom: state.forkedFrom,
      createdAt: toIsoTime(thread.createdAt),
      ...(await this.getEffectiveStatus(thread)),
      error: state.error && {
        ...(permissions.inspect && redactState(state.error, stateSecrets)),
        code: state.error.code,
      },
      next: status === "done" ? [] : graphState.next?.length ? graphState.next : (state.next ?? []),
      values: permissions.inspect
        ? redactState(values && stateSecrets.length ? toPlainValues(values) : values, stateSecrets)
        : undefined,
      interrupts: interrupts.map(({ id, value }) =>
        permissions.inspect ? { id, ...redactState({ value }, stateSecrets) } : { id },
      ),
      requests: requests.map((request) => toRequestView(user, request, secrets)),
      can: {
        ...permissions,
        input: permissions.input && status !== "running" && status !== "cancelled" && !state.subjectErased,
        resume: permissions.resume && interrupts.length > 0,
        cancel: permissions.cancel && status !== "done" && status !== "cancelled",
        retry: permissions.retry && status === "failed",
        fork: permissions.fork && (thread.head !== undefined || graphState.values !== undefined),
      },
    };
  }

  /** Returns checkpoints newest first. The page ends early once it exceeds `MAX_PAGE_CHARACTERS`. */
  async loadHistory(access: ThreadAccess, { cursor, limit = 50 }: z.output<typeof PageQuery>) {
    const before = cursor ? Number(cursor) : undefined;
    const rows = await listCheckpoints(this.dependencies.db, access.thread.id, { before }, limit + 1);
    const items: CheckpointView[] = [];
    let characterCount = 0;
    for (const row of rows.slice(0, limit)) {
      const item = await this.#loadCheckpoint(access, row);
      items.push(item);
      characterCount += JSON.stringify(item).length;
      if (characterCount > MAX_PAGE_CHARACTERS) break;
    }
    return { items, cursor: items.length < rows.length ? String(items.at(-1)?.step) : null };
  }

  /** Yields the checkpoints that follow the step `after`, oldest first. */
  async *iterateCheckpoints(access: ThreadAccess, after: number, signal: AbortSignal) {
    while (!signal.aborted) {
      const rows = await listCheckpoints(this.dependencies.db, access.thread.id, { after }, CHECKPOINT_BATCH_SIZE);
      for (const row of rows) {
        yield await this.#loadCheckpoint(access, row);
        after = row.step;
      }
      if (rows.length < CHECKPOINT_BATCH_SIZE) return;
    }
  }

  async #loadCheckpoint(access: ThreadAccess, row: Omit<CheckpointView, "next">): Promise<CheckpointView> {
    const { values, next } = await this.#readGraphState(access.thread, { checkpointId: row.id });
    if (!access.permissions.inspect) return { ...row, next };
    return {
      ...row,
      next,
      values: redactState(toPlainValues(values), await loadStateSecrets(this.dependencies, access)),
    };
  }

  async #readGraphState(thread: Thread, { head, checkpointId }: { head?: CheckpointRow; checkpointId?: string }) {
    const saver = new ThreadSaver(this.dependencies.db, thread.id, head);
    const config = { configurable: { ...createCheckpointerConfig(saver, thread.id), checkpoint_id: checkpointId } };
    const graph = this.dependencies.registry.graphs.get(thread.graph);
    if (!graph) {
      return { values: (await saver.getTuple(config))?.checkpoint.channel_values, next: thread.state.next ?? [] };
    }
    const { values, next } = await getPregel(graph).getState(config);
    return { values: values as unknown, next: [...new Set(next)] };
  }

  /** Keeps the channels that `graph.invoke` returns. */
  #pickOutputValues(thread: Thread, values: unknown): unknown {
    const graph = this.dependencies.registry.graphs.get(thread.graph);
    const channels = graph && getPregel(graph).outputChannels;
    if (!Array.isArray(channels) || !isPlainObject(values)) return values;
    return Object.fromEntries(Object.entries(values).filter(([channel]) => channels.includes(channel)));
  }
}
