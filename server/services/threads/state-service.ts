import type { StateSnapshot } from "@langchain/langgraph";
import type { z } from "zod";
import { redactState } from "../../../nodes/domain/secrets.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { runDetached } from "../../../nodes/execution/langgraph/config.js";
import { bindCheckpointer, mapSnapshotValues } from "../../../nodes/execution/langgraph/state.js";
import type { Actor } from "../../auth/identity.js";
import type { StepsQuery, StepsView } from "../../common/schemas/inspector.js";
import type { StateQuery } from "../../common/schemas/threads.js";
import type { Registry } from "../../runner/registry.js";
import { toPlainValues } from "../../runner/values.js";
import { type HistoryFilter, listCheckpointIds } from "../../store/checkpoint-history.js";
import { ThreadSaver } from "../../store/checkpointer/thread-saver.js";
import { type AccessDependencies, findThread, requirePermission, type ThreadAccess } from "./access.js";
import { createUnknownCheckpointError, requireGraph } from "./graphs.js";
import { listMessageIds, listOpenTasks, listSubgraphPaths, toStepView } from "./structure.js";
import { loadStateSecrets, MAX_PAGE_CHARACTERS } from "./views.js";

type Query = z.output<typeof StateQuery>;

/** Reads a thread's state as LangGraph's `StateSnapshot`, for users who may inspect it. */
export class ThreadStateService {
  constructor(private readonly dependencies: AccessDependencies & { registry: Registry }) {}

  async getState(actor: Pick<Actor, "user">, id: string, query: Query = {}): Promise<StateSnapshot> {
    const { readState } = await this.#open(actor, id);
    return readState(query);
  }

  /** Returns the checkpoints of all branches, newest first. The list ends early past `MAX_PAGE_CHARACTERS`. */
  async getStateHistory(
    actor: Pick<Actor, "user">,
    id: string,
    { limit = 10, ...filter }: HistoryFilter & { limit?: number } = {},
  ): Promise<StateSnapshot[]> {
    const { thread, readState } = await this.#open(actor, id);
    const snapshots: StateSnapshot[] = [];
    let characterCount = 0;
    for (const checkpointId of await listCheckpointIds(this.dependencies.db, thread.id, filter, limit)) {
      const snapshot = await readState({ checkpointId, checkpointNs: filter.checkpointNs });
      snapshots.push(snapshot);
      characterCount += JSON.stringify(toPlainValues(snapshot)).length;
      if (characterCount > MAX_PAGE_CHARACTERS) break;
    }
    return snapshots;
  }

  /** Lists one namespace's checkpoints without their state, newest first, for anyone who may see the thread. */
  async listSteps(
    { user }: Pick<Actor, "user">,
    id: string,
    { checkpointNs = "", cursor, limit = 50 }: z.output<typeof StepsQuery>,
  ): Promise<StepsView> {
    const access = await findThread(this.dependencies, user, id);
    const { graph, readSnapshot } = this.#bindGraph(access);
    const subgraphPaths = listSubgraphPaths(graph);
    const latest = await readSnapshot({ checkpointNs });
    // A subgraph with `checkpointer: true` stores its checkpoints under a namespace without task ids.
    const filter = { checkpointNs: latest.config.configurable?.checkpoint_ns ?? checkpointNs, before: cursor };
    const checkpointIds = await listCheckpointIds(this.dependencies.db, access.thread.id, filter, limit + 1);
    const secrets = await loadStateSecrets(this.dependencies, access);
    const steps: StepsView["items"] = [];
    let earlierIds = new Set<string>();
    for (const checkpointId of checkpointIds.toReversed()) {
      const snapshot = await readSnapshot({ checkpointNs, checkpointId });
      const ids = listMessageIds(snapshot);
      const addedIds = ids.filter((messageId) => !earlierIds.has(messageId));
      const messageIds = access.permissions.inspect ? redactState(addedIds, secrets) : undefined;
      steps.push({ ...toStepView(snapshot, subgraphPaths), messageIds });
      earlierIds = new Set(ids);
    }
    const items = steps.toReversed().slice(0, limit);
    const readLatest = (namespace: string) => readSnapshot({ checkpointNs: namespace });
    return {
      items,
      cursor: steps.length > limit ? (items.at(-1)?.id ?? null) : null,
      openTasks: await listOpenTasks(latest, subgraphPaths, readLatest),
    };
  }

  /** `readSnapshot` does not redact. */
  #bindGraph({ thread, checkpoint }: ThreadAccess) {
    const { db, registry } = this.dependencies;
    const graph = bindCheckpointer(requireGraph(registry, thread), new ThreadSaver(db, thread.id, checkpoint));
    const readSnapshot = ({ checkpointId, checkpointNs = "", subgraphs }: Query) => {
      const thread_id = toPublicThreadId(thread.id);
      const configurable = { thread_id, checkpoint_ns: checkpointNs, checkpoint_id: checkpointId };
      return runDetached(() => graph.getState({ configurable }, { subgraphs }));
    };
    return { graph, readSnapshot };
  }

  async #open({ user }: Pick<Actor, "user">, id: string) {
    const access = await findThread(this.dependencies, user, id);
    requirePermission(access, "inspect");
    const { thread } = access;
    const { readSnapshot } = this.#bindGraph(access);
    const readState = async (query: Query) => {
      const { checkpointId, checkpointNs } = query;
      const snapshot = await readSnapshot(query);
      if (!snapshot.createdAt && (checkpointId || checkpointNs)) {
        throw createUnknownCheckpointError(thread, checkpointId, checkpointNs);
      }
      // Loaded after the state, which may be newer than `access`.
      const secrets = await loadStateSecrets(this.dependencies, access);
      return mapSnapshotValues(snapshot, (value) =>
        secrets.length && value !== undefined ? redactState(toPlainValues(value), secrets) : value,
      );
    };
    return { thread, readState };
  }
}
