import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph";
import type { Db } from "../db.js";
import type { ThreadSnapshot } from "../types.js";
import { RunSaver } from "./run-saver.js";

/** Buffers the checkpoints of a change that is made outside a run, and serves the last one before it is stored. */
export class UpdateSaver extends RunSaver {
  #last: CheckpointTuple | undefined;

  /** `source` replaces that of LangGraph's metadata. */
  constructor(
    db: Db,
    snapshot: ThreadSnapshot,
    acceptStateSize: (byteCount: number) => boolean,
    private readonly source?: CheckpointMetadata["source"],
  ) {
    const doNothing = async () => {};
    const owner = { isResuming: false, accept: () => true, applyBackpressure: doNothing, flush: doNothing };
    super(db, snapshot, { ...owner, acceptStateSize, guard: (work) => work });
  }

  override async getTuple(config: RunnableConfig) {
    const id = config.configurable?.checkpoint_id;
    return id && id === this.#last?.checkpoint.id ? this.#last : super.getTuple(config);
  }

  /** Steps order a thread's history and are its cursors, so a branch continues from the greatest. */
  override async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    original: CheckpointMetadata,
    versions: Checkpoint["channel_versions"],
  ) {
    const latest = this.#last ?? (await this.read(config.configurable?.checkpoint_ns ?? ""));
    const step = Math.max(original.step, (latest?.metadata?.step ?? -2) + 1);
    const metadata = { ...original, step, source: this.source ?? original.source };
    const stored = await super.put(config, checkpoint, metadata, versions);
    this.#last = { config: stored, checkpoint, metadata, pendingWrites: [] };
    return stored;
  }
}
