import type { StateSnapshot } from "@langchain/langgraph";
import { v7 as uuid } from "uuid";
import type { z } from "zod";
import { PROPOSAL_GRAPH } from "../../../graphs/proposal.js";
import { Problem } from "../../../nodes/common/errors.js";
import { getTenant } from "../../../nodes/domain/request.js";
import type { Actor } from "../../auth/identity.js";
import { createNotFoundError, getVisibilityScope, isStarter } from "../../auth/permissions.js";
import { MAX_METADATA_BYTES, type ThreadCreate, type ThreadSearch } from "../../common/schemas/langgraph.js";
import type { Db } from "../../store/db.js";
import type { PubSub } from "../../store/pubsub.js";
import {
  countThreads,
  insertEmptyThread,
  mergeThreadMetadata,
  readThreadMetadata,
  searchThreadIds,
} from "../../store/thread-metadata.js";
import type { Thread } from "../../store/types.js";
import type { DefaultLimits } from "../caller-limits.js";
import { toIsoTime } from "../requests/views.js";
import { requirePermission, type ThreadAccess } from "../threads/access.js";
import type { ThreadStateService } from "../threads/state-service.js";
import type { ThreadService } from "../threads/thread-service.js";
import { admitWrite } from "./admission.js";
import type { InterruptService } from "./interrupt-service.js";
import { createEmptySnapshot, replaceGatePauses } from "./snapshots.js";

interface Dependencies {
  db: Db;
  pubsub: PubSub;
  defaultLimits: DefaultLimits;
  threads: ThreadService;
  threadStates: ThreadStateService;
  interrupts: InterruptService;
}

type StateQuery = Parameters<ThreadStateService["getState"]>[2];
type HistoryQuery = Parameters<ThreadStateService["getStateHistory"]>[2];

export const ignoreNotFound = (error: unknown) => {
  if (error instanceof Problem && error.code === "not_found") return undefined;
  throw error;
};

/** An interrupt counts as served only if the response has the field that holds it. */
const isSelected = (select: string[] | undefined, field: string) => !select?.length || select.includes(field);

const isErased = ({ requirements, head }: Thread) => !requirements.length && head === undefined;

function toChatStatus({ status, state }: Thread) {
  if (status === "running") return "busy";
  if (status === "waiting") return "interrupted";
  return status === "failed" && state.error?.code !== "run_cancelled" ? "error" : "idle";
}

/** Threads as LangGraph's clients expect them: with metadata, and created empty before their first run. */
export class ChatThreadService {
  constructor(private readonly dependencies: Dependencies) {}

  /** Returns undefined for the actor's empty thread. Throws `not_found` for a proposal or an erased thread. */
  async find(actor: Actor, id: string): Promise<ThreadAccess | undefined> {
    const access = await this.dependencies.threads.find(actor, id).catch(ignoreNotFound);
    if (access && access.thread.graph !== PROPOSAL_GRAPH && !isErased(access.thread)) return access;
    if (!access && (await this.#readOwnMetadata(actor, id))) return undefined;
    throw createNotFoundError("thread");
  }

  async create(actor: Actor, { thread_id: id = uuid(), metadata = {}, if_exists }: z.output<typeof ThreadCreate>) {
    await admitWrite(this.dependencies, actor);
    const { user } = actor;
    const row = await insertEmptyThread(this.dependencies.db, {
      tenant: getTenant(user),
      id,
      owner: user.id,
      metadata,
    });
    if (row) return this.#toEmptyView(row);
    const existing = if_exists === "do_nothing" && (await this.get(actor, id).catch(ignoreNotFound));
    if (existing) return existing;
    const remedy = 'Use a different id, or send if_exists: "do_nothing".';
    throw new Problem("thread_exists", { status: 409, detail: `Thread ${id} already exists.`, remedy });
  }

  /** Loads the values, and serves the interrupts, only if `select` includes them. */
  async get(actor: Actor, id: string, select?: string[]) {
    const [access, row] = await Promise.all([this.find(actor, id), this.#readOwnMetadata(actor, id)]);
    if (!access) {
      if (!row) throw createNotFoundError("thread");
      return this.#toEmptyView(row);
    }
    const { thread, checkpoint } = access;
    const servesApproval = isSelected(select, "interrupts");
    const includesState = servesApproval || select?.some((field) => field.startsWith("values"));
    const snapshot = includesState ? await this.#readState(actor, access, id, servesApproval) : createEmptySnapshot(id);
    const ownRow = isStarter(actor.user, thread) ? row : undefined;
    const updatedAt = checkpoint?.checkpoint.ts ?? toIsoTime(thread.createdAt);
    const interruptedTasks = snapshot.tasks.filter(({ interrupts }) => interrupts.length);
    return {
      thread_id: id,
      created_at: toIsoTime(Math.min(ownRow?.createdAt ?? Infinity, thread.createdAt)),
      updated_at: updatedAt,
      state_updated_at: updatedAt,
      metadata: { ...ownRow?.metadata, graph_id: thread.graph, assistant_id: thread.graph },
      status: toChatStatus(thread),
      config: {},
      values: snapshot.values as unknown,
      interrupts: Object.fromEntries(interruptedTasks.map((task) => [task.id, task.interrupts])),
    };
  }

  async search(actor: Actor, search: ThreadSearch) {
    const views = [];
    for (const id of await searchThreadIds(this.dependencies.db, getVisibilityScope(actor.user), search)) {
      views.push(await this.get(actor, id, search.select).catch(ignoreNotFound));
    }
    return views.filter((view) => view !== undefined);
  }

  count({ user }: Actor, search: ThreadSearch) {
    return countThreads(this.dependencies.db, getVisibilityScope(user), search);
  }

  async updateMetadata(actor: Actor, id: string, metadata: Record<string, unknown>) {
    const access = await this.find(actor, id);
    if (access) requirePermission(access, "input");
    await admitWrite(this.dependencies, actor);
    const row = { tenant: getTenant(actor.user), id, owner: actor.user.id, metadata };
    if (await mergeThreadMetadata(this.dependencies.db, row, MAX_METADATA_BYTES)) return this.get(actor, id);
    const detail = `The metadata of thread ${id} would be larger than 64 KB.`;
    throw new Problem("too_large", { status: 413, detail, remedy: "Keep large values in the store." });
  }

  async getState(actor: Actor, id: string, query?: StateQuery, select?: string[]) {
    const access = await this.find(actor, id);
    return access ? this.#readState(actor, access, id, isSelected(select, "tasks"), query) : createEmptySnapshot(id);
  }

  async getHistory(actor: Actor, id: string, query: HistoryQuery, select?: string[]) {
    const access = await this.find(actor, id);
    if (!access) return [];
    const servesApproval = isSelected(select, "tasks");
    if (!access.permissions.inspect)
      return query?.before ? [] : [await this.#readState(actor, access, id, servesApproval)];
    const snapshots = await this.dependencies.threadStates.getStateHistory(actor, id, query);
    return Promise.all(snapshots.map((snapshot) => this.#serveInterrupts(access, snapshot, servesApproval)));
  }

  /** Cancels the pending requests, as their calls belong to the state that is replaced. */
  async updateState(actor: Actor, id: string, update: Parameters<ThreadService["updateState"]>[2]) {
    if (await this.find(actor, id)) {
      return this.dependencies.threads.updateState(actor, id, { ...update, onPending: "cancel" });
    }
    const detail = `Thread ${id} has had no run, so it has no state to update.`;
    throw new Problem("unsupported_option", { status: 422, detail, remedy: "Send the values as its first input." });
  }

  /** Resolves with false if `signal` aborts or the service closes first. */
  async waitForFirstRun(authenticate: () => Promise<Actor>, id: string, signal: AbortSignal) {
    for await (const _ of this.dependencies.pubsub.watch(`thread ${id}`, Infinity, signal)) {
      if (await this.find(await authenticate(), id)) return true;
    }
    return false;
  }

  /** A user who may not inspect the thread gets no values, but still the requests that they may see. */
  async #readState(actor: Actor, access: ThreadAccess, id: string, servesApproval: boolean, query?: StateQuery) {
    const snapshot =
      access.permissions.inspect || query?.checkpointId || query?.checkpointNs
        ? await this.dependencies.threadStates.getState(actor, id, query)
        : createEmptySnapshot(id, access.thread);
    return this.#serveInterrupts(access, snapshot, servesApproval);
  }

  async #serveInterrupts(access: ThreadAccess, snapshot: StateSnapshot, servesApproval: boolean) {
    const isHead = snapshot.config.configurable?.checkpoint_id === access.thread.head && snapshot.tasks.length > 0;
    const served = isHead && servesApproval ? await this.dependencies.interrupts.serve(access, "read") : undefined;
    return replaceGatePauses(snapshot, served?.approval ?? []);
  }

  async #readOwnMetadata({ user }: Actor, id: string) {
    const row = id.includes("\0") ? undefined : await readThreadMetadata(this.dependencies.db, getTenant(user), id);
    return row?.owner === user.id ? row : undefined;
  }

  #toEmptyView({ id, metadata, createdAt }: { id: string; metadata: object; createdAt: number }) {
    const time = toIsoTime(createdAt);
    const times = { created_at: time, updated_at: time, state_updated_at: time };
    return { thread_id: id, ...times, metadata, status: "idle", config: {}, values: null, interrupts: {} };
  }
}
