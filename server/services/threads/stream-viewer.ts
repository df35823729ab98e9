import { redactState, type Secret } from "../../../nodes/domain/secrets.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import type { Actor } from "../../auth/identity.js";
import { createForbiddenError, isStarter } from "../../auth/permissions.js";
import type { RecordedEvent, RunView, StreamMode } from "../../common/schemas/streams.js";
import { listSensitiveActions, type SecretsDependencies } from "../../runner/secrets.js";
import { toPlainValues } from "../../runner/values.js";
import type { StoredRun } from "../../store/codecs/stream.js";
import type { Thread } from "../../store/types.js";
import { toIsoTime } from "../requests/views.js";
import { type AccessDependencies, authorizeRead } from "./access.js";
import { loadStateSecrets } from "./views.js";

/** No event is delivered on an access check that is older than this. */
const ACCESS_TTL_MS = 500;
/** These chunks can be fragments, in which a secret cannot be recognized. */
const FRAGMENT_MODES: StreamMode[] = ["messages", "custom", "tools"];
/**
 * A subgraph's chunks that are delivered without `subgraphs`. LangGraph does so for `custom`. For `messages` it streams
 * the subgraph's whole reply instead, which a run that is recorded with `subgraphs` lacks.
 */
const NESTED_MODES: StreamMode[] = ["custom", "messages"];

export type ViewerDependencies = AccessDependencies & SecretsDependencies;

export interface ChunkFilter {
  /** Default: every recorded mode. */
  modes?: StreamMode[];
  /** Default: as recorded. */
  subgraphs?: boolean;
}

/** One caller's access to a thread's runs: what they asked for, and what of it they may see. */
export class StreamViewer {
  /** Chunks are withheld until their run ends, as a value is known to be sensitive only once its request is stored. */
  isDeferred = false;
  #mayInspect = false;
  #secrets: Secret[] = [];
  #refreshedAt = -Infinity;

  constructor(
    private readonly dependencies: ViewerDependencies,
    private readonly authenticate: () => Promise<Actor>,
    private readonly thread: Thread,
    private readonly filter: ChunkFilter,
  ) {}

  get receivesChunks() {
    return this.filter.modes?.length !== 0;
  }

  /** Throws if the caller has lost access. */
  async refresh(actor?: Actor) {
    const { dependencies, thread } = this;
    const { user } = actor ?? (await this.authenticate());
    const access = await authorizeRead(dependencies, { thread, requests: [] }, user);
    this.#mayInspect = access.permissions.inspect;
    if (this.receivesChunks && !this.#mayInspect) {
      const detail = `User ${user.id} may not inspect the state of thread ${toPublicThreadId(thread.id)}.`;
      throw createForbiddenError(
        detail,
        "Only its starter, and users whom `mayInspect` allows, may stream its chunks.",
      );
    }
    this.#secrets = await loadStateSecrets(dependencies, access);
    this.isDeferred = !isStarter(user, thread) && this.#secrets.length + listSensitiveActions(dependencies).length > 0;
    this.#refreshedAt = performance.now();
  }

  refreshIfStale = () => (performance.now() - this.#refreshedAt > ACCESS_TTL_MS ? this.refresh() : undefined);

  filterEvent(event: RecordedEvent): RecordedEvent | undefined {
    if (event.type !== "chunk") return event;
    const { modes, subgraphs } = this.filter;
    const { mode, namespace, data } = event;
    if (modes && !modes.includes(mode)) return undefined;
    if (subgraphs === false && namespace.length && !NESTED_MODES.includes(mode)) return undefined;
    if (this.#secrets.length && FRAGMENT_MODES.includes(mode)) return undefined;
    return {
      ...event,
      namespace: subgraphs === false ? [] : namespace,
      data: this.#secrets.length ? redactState(toPlainValues(data), this.#secrets) : data,
    };
  }

  toRunView({ id, status, modes, subgraphs, metadata, error, createdAt, endedAt }: StoredRun): RunView {
    const redact = <Value>(value: Value) => (this.#mayInspect ? redactState(value, this.#secrets) : undefined);
    return {
      id,
      status,
      modes,
      subgraphs,
      // It can hold a digest of the input, from which a short secret could be recovered.
      metadata: this.#mayInspect && !this.#secrets.length ? metadata : undefined,
      error: error && { ...redact(error), code: error.code },
      createdAt: toIsoTime(createdAt),
      endedAt: endedAt === undefined ? undefined : toIsoTime(endedAt),
    };
  }
}
