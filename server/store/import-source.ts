// Reads the tables of a stock `PostgresSaver`. Every statement runs in a read-only transaction.
import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, CheckpointMetadata } from "@langchain/langgraph";
import { type CheckpointRow, type CheckpointRows, ThreadSaver } from "./checkpointer/thread-saver.js";
import type { Db, Queryable } from "./db.js";

const ID_PAGE_SIZE = 500;
const BATCH_LIMITS = { rows: 500, bytes: 4_000_000 };

/** Older savers have no `task_path` column. An unqualified name then resolves to this outer one. */
const DEFAULT_TASK_PATH = "(select '' as task_path) as defaults";

/** A value in base64. Keys that `serde` would unescape are escaped, as the stock saver does not do so. */
const ENCODED_BLOB = `encode(case when type = 'json' and position('"~' in blob) > 0
  then convert_to(regexp_replace(convert_from(blob, 'utf8'), '([{,]")(~+(lc|__proto__)":)', '\\1~\\2', 'g'), 'utf8')
  else blob end, 'base64')`;

/** Calls `callback` with a consistent, read-only view of `source`. */
export const withReadOnlySnapshot = <T>(source: Db, callback: (snapshot: Db) => Promise<T>) =>
  source.transaction(async (tx) => {
    await tx.script("set transaction isolation level repeatable read, read only");
    return callback({ ...source, ...tx });
  });

/** Returns who created the schema's checkpoint tables, if it has them. */
export async function findSaverKind(db: Queryable): Promise<"stock" | "countersign" | undefined> {
  const [row] = await db.query<{ kind: "stock" | "countersign" | null }>(
    `select case when to_regproc('{schema}.store_checkpoints') is not null then 'countersign'
       when to_regclass('{schema}.checkpoint_blobs') is not null then 'stock' end as kind`,
  );
  return row?.kind ?? undefined;
}

export async function countSourceThreads(source: Db): Promise<number> {
  const sql = "select count(distinct thread_id)::integer as count from {schema}.checkpoints";
  const [row] = await withReadOnlySnapshot(source, (snapshot) => snapshot.query<{ count: number }>(sql));
  return row?.count ?? 0;
}

export async function* listSourceThreadIds(source: Db): AsyncGenerator<string> {
  const sql = `select distinct thread_id as id from {schema}.checkpoints
    where $1::text is null or thread_id > $1 order by thread_id limit ${ID_PAGE_SIZE}`;
  let page: { id: string }[] = [];
  do {
    const cursor = page.at(-1)?.id;
    page = await withReadOnlySnapshot(source, (snapshot) => snapshot.query<{ id: string }>(sql, [cursor]));
    for (const { id } of page) yield id;
  } while (page.length === ID_PAGE_SIZE);
}

/** Reads one source thread. What LangGraph writes to it goes to `addedRows`, and never to the source. */
export class SourceSaver extends ThreadSaver {
  readonly addedRows: CheckpointRows = { checkpoints: [], blobs: [], writes: [] };
  /** The channels that added checkpoints omit. */
  readonly droppedChannels = new Set<string>();

  constructor(
    private readonly snapshot: Db,
    threadId: string,
  ) {
    super(snapshot, threadId);
  }

  /** Returns the thread's subgraph namespaces, its serialization types, and the size of its largest value. */
  async readSummary() {
    const [row] = await this.snapshot.query<{ namespaces: string[]; types: string[]; maxBytes: number }>(
      `select coalesce(array_agg(distinct type), '{}') as types, coalesce(max(length(blob)), 0) as "maxBytes",
         array(select distinct checkpoint_ns from {schema}.checkpoints where thread_id = $1 and checkpoint_ns <> '') as namespaces
       from (select type, blob from {schema}.checkpoint_blobs where thread_id = $1 and type <> 'empty'
         union all select type, blob from {schema}.checkpoint_writes where thread_id = $1) as stored`,
      [this.threadId],
    );
    return row as NonNullable<typeof row>;
  }

  /** Returns the checkpoint that holds the thread's latest input. */
  async findLastInput() {
    const [row] = await this.snapshot.query<{ id: string | null }>(
      `select max(checkpoint_id) as id from {schema}.checkpoints
       where thread_id = $1 and checkpoint_ns = '' and metadata->>'source' = 'input'`,
      [this.threadId],
    );
    return row?.id ? this.getTuple({ configurable: { checkpoint_id: row.id } }) : undefined;
  }

  protected override async read(namespace: string, id?: string): Promise<CheckpointRow | undefined> {
    const [row] = await this.snapshot.query<CheckpointRow & Record<string, unknown>>(
      `select checkpoint_id as id, parent_checkpoint_id as parent, checkpoint, metadata,
         (select json_agg((
           select array[channel, type, ${ENCODED_BLOB}] from {schema}.checkpoint_blobs
           where thread_id = $1 and checkpoint_ns = $2 and channel = v.key and version = v.value))
          from jsonb_each_text(c.checkpoint->'channel_versions') v) as blobs,
         (select json_agg(array[task_id, channel, type, ${ENCODED_BLOB}, task_path, idx::text])
          from {schema}.checkpoint_writes
          where thread_id = $1 and checkpoint_ns = $2 and checkpoint_id = c.checkpoint_id) as writes
       from {schema}.checkpoints c, ${DEFAULT_TASK_PATH}
       where thread_id = $1 and checkpoint_ns = $2 and ($3::text is null or checkpoint_id = $3)
       order by checkpoint_id desc limit 1`,
      [this.threadId, namespace, id],
    );
    return row;
  }

  /** Yields the rows to copy, in batches of bounded size. Resume values are left out, as they answered old interrupts. */
  async *readRows(maxValueBytes: number): AsyncGenerator<CheckpointRows> {
    const { rows: maxRows, bytes } = BATCH_LIMITS;
    const batchSize = Math.min(maxRows, Math.ceil(bytes / (maxValueBytes + 1)));
    await this.snapshot.query(
      `declare source_rows no scroll cursor for
       select 'checkpoints' as kind, json_build_array(checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata) as row
       from {schema}.checkpoints where thread_id = $1
       union all select 'blobs', json_build_array(checkpoint_ns, channel, version, type, ${ENCODED_BLOB})
       from {schema}.checkpoint_blobs where thread_id = $1 and type <> 'empty'
       union all select 'writes', writes.row from ${DEFAULT_TASK_PATH}, lateral (
         select json_build_array(checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, ${ENCODED_BLOB}) as row
         from {schema}.checkpoint_writes
         where thread_id = $1 and not (channel = '__resume__' and task_id ~ '^([0-]+|[0-9a-f]{32})$')) as writes`,
      [this.threadId],
    );
    for (let hasMore = true; hasMore;) {
      const rows = await this.snapshot.query<{ kind: keyof CheckpointRows; row: unknown[] }>(
        `fetch ${batchSize} from source_rows`,
      );
      const batch: CheckpointRows = { checkpoints: [], blobs: [], writes: [] };
      for (const { kind, row } of rows) batch[kind].push(row);
      yield batch;
      hasMore = rows.length === batchSize;
    }
  }

  override async put(
    { configurable = {} }: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    versions: Checkpoint["channel_versions"],
  ) {
    const { thread_id, checkpoint_ns = "", checkpoint_id: parent } = configurable;
    for (const channel of this.droppedChannels) delete checkpoint.channel_versions[channel];
    this.addedRows.checkpoints.push([
      checkpoint_ns,
      checkpoint.id,
      parent,
      this.encodeCheckpoint(checkpoint),
      metadata,
    ]);
    for (const [, ...row] of await this.encodeBlobs(thread_id, checkpoint_ns, checkpoint.channel_values, versions)) {
      if (row[3] !== "empty") this.addedRows.blobs.push([...row.slice(0, 4), row[4]?.toBase64()]);
    }
    return { configurable: { thread_id, checkpoint_ns, checkpoint_id: checkpoint.id } };
  }

  /** An empty update writes only triggers, which its checkpoint holds too. */
  override async putWrites() {}
}
