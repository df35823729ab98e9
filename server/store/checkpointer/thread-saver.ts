import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph";
import type pg from "pg";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { RowCodecSaver } from "../../../nodes/execution/langgraph/postgres-saver.js";
import type { Db, Queryable } from "../db.js";
import { serde } from "./serde.js";

/** The subset of `pg.Pool` that `PostgresSaver` uses for reads and setup. */
export function createPoolAdapter(db: Queryable): pg.Pool {
  const query = async (sql: string | { text: string; values: unknown[] }, values?: unknown[]) => ({
    rows: await (typeof sql === "string" ? db.query(sql, values) : db.query(sql.text, sql.values)),
  });
  return { query, connect: async () => ({ query, release() {} }) } as unknown as pg.Pool;
}

/** A checkpoint as `read_checkpoint` returns it. Values are in base64. */
export interface CheckpointRow {
  id: string;
  parent: string | null;
  checkpoint: Omit<Checkpoint, "channel_values">;
  metadata: CheckpointMetadata;
  blobs: ([channel: string, type: string, value: string | null] | null)[] | null;
  writes: [task: string, channel: string, type: string, value: string, path: string, index: string][] | null;
}

/** Rows of `PostgresSaver`'s tables, without their thread id, as `store_checkpoints` takes them. */
export interface CheckpointRows {
  checkpoints: unknown[][];
  blobs: unknown[][];
  writes: unknown[][];
}

/** Reads one thread's checkpoints from `PostgresSaver`'s tables. A preloaded `head` saves the first query. */
export class ThreadSaver extends RowCodecSaver {
  constructor(
    private readonly db: Db,
    protected readonly threadId: string,
    protected head?: CheckpointRow,
  ) {
    super(createPoolAdapter(db), serde, { schema: db.schema });
  }

  override async getTuple({ configurable = {} }: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const { checkpoint_ns = "", checkpoint_id } = configurable;
    const preloadedRow = checkpoint_ns === "" && !checkpoint_id ? this.head : undefined;
    const row = preloadedRow ?? (await this.read(checkpoint_ns, checkpoint_id));
    if (!row) return undefined;
    const createConfig = (id: string) => ({
      configurable: { thread_id: toPublicThreadId(this.threadId), checkpoint_ns, checkpoint_id: id },
    });
    const toBuffers = (fields: (string | null)[], base64Index: number) =>
      fields.map((field, index) => Buffer.from(field ?? "", index === base64Index ? "base64" : "utf8"));
    const blobs = (row.blobs ?? []).flatMap((blob) => (blob ? [toBuffers(blob, 2)] : []));
    const writes = (row.writes ?? []).map((write) => toBuffers(write, 3));
    return {
      config: createConfig(row.id),
      parentConfig: row.parent ? createConfig(row.parent) : undefined,
      // LangGraph mutates the returned checkpoint.
      checkpoint: await this.decodeCheckpoint(structuredClone(row.checkpoint), blobs as never),
      metadata: row.metadata,
      pendingWrites: await this.decodeWrites(writes as never),
    };
  }

  protected async read(namespace: string, id?: string): Promise<CheckpointRow | undefined> {
    const [row] = await this.db.query<{ found: CheckpointRow | null }>(
      "select {schema}.read_checkpoint($1, $2, $3) as found",
      [this.threadId, namespace, id ?? null],
    );
    return row?.found ?? undefined;
  }
}
