// The inputs of LangGraph's server API. Objects are strict, so that no option is silently ignored.
import { z } from "zod";
import { boundedText, Name } from "../../../nodes/domain/schemas.js";

export const MAX_METADATA_BYTES = 64 * 1024;

/** Clients send `null` for an absent field. */
const optional = <Schema extends z.ZodType>(schema: Schema) =>
  schema
    .nullish()
    .transform((value) => value ?? undefined)
    .optional();
const unsupported = z.null({ error: "is not supported by Countersign" }).optional();
const dictionary = z.record(z.string(), z.unknown());
const offset = z.coerce.number().int().min(0).max(1_000_000).default(0);
const createLimit = (defaultLimit: number) => z.coerce.number().int().min(1).max(1000).default(defaultLimit);
const toList = <Schema extends z.ZodType>(item: Schema) => z.preprocess((value) => [value].flat(), z.array(item));
const select = optional(z.array(z.string()));

/** `jsonb` cannot hold NUL or a lone surrogate, which `JSON.stringify` escapes. */
const searchableJson = dictionary
  .refine((value) => JSON.stringify(value).length <= MAX_METADATA_BYTES, "must not be larger than 64 KB")
  .refine(
    (value) => !/\\u(0000|d[89a-f])/.test(JSON.stringify(value).replaceAll("\\\\", "")),
    "must not contain NUL or a lone surrogate",
  );

export const ThreadId = Name.regex(/^(?!\.+$)[^/\\]+$/, "must not contain a slash, or be only dots");

export const AssistantSearch = z.strictObject({
  graph_id: optional(z.string()),
  name: optional(z.string()),
  metadata: optional(dictionary),
  limit: createLimit(10),
  offset,
  sort_by: optional(z.enum(["assistant_id", "graph_id", "name", "created_at", "updated_at"])),
  sort_order: optional(z.enum(["asc", "desc"])),
  select,
});
export type AssistantSearch = z.output<typeof AssistantSearch>;

export const ThreadCreate = z.strictObject({
  thread_id: optional(ThreadId),
  metadata: optional(searchableJson),
  if_exists: optional(z.enum(["raise", "do_nothing"])),
  supersteps: unsupported,
  ttl: unsupported,
});
export const ThreadPatch = z.strictObject({ metadata: searchableJson.default({}), ttl: unsupported });

export const ThreadSearch = z.strictObject({
  metadata: optional(searchableJson),
  ids: optional(z.array(Name).max(1000)),
  status: optional(z.enum(["idle", "busy", "interrupted", "error"])),
  limit: createLimit(10),
  offset,
  sort_by: z.enum(["thread_id", "status", "created_at", "updated_at", "state_updated_at"]).default("created_at"),
  sort_order: z.enum(["asc", "desc"]).default("desc"),
  select,
  values: unsupported,
  extract: unsupported,
});
export type ThreadSearch = z.output<typeof ThreadSearch>;

const Checkpoint = z.object({ checkpoint_id: optional(Name), checkpoint_ns: optional(z.string().max(10_000)) });

export const StateQuery = z.object({ subgraphs: z.stringbool().optional() });
export const StateRead = z.strictObject({ checkpoint: optional(Checkpoint), subgraphs: optional(z.boolean()), select });
export const StateUpdate = z.strictObject({
  values: z.unknown().optional(),
  as_node: optional(Name),
  checkpoint: optional(Checkpoint),
  checkpoint_id: optional(Name),
});
export const HistoryRead = z.strictObject({
  limit: createLimit(10),
  before: optional(
    z.union([Name, Checkpoint.extend({ configurable: optional(Checkpoint) })]).transform((before) => {
      return typeof before === "string" ? before : (before.configurable ?? before).checkpoint_id;
    }),
  ),
  metadata: optional(searchableJson),
  checkpoint: optional(Checkpoint),
  select,
});

const RunStreamMode = z.enum([
  "values",
  "updates",
  "messages",
  "messages-tuple",
  "custom",
  "tasks",
  "checkpoints",
  "debug",
  "tools",
]);
export type RunStreamMode = z.output<typeof RunStreamMode>;
export const RunStreamModes = z.array(RunStreamMode);
export const ThreadStreamModes = z.array(z.enum(["run_modes", "lifecycle", "state_update"]));

export const RunCreate = z.strictObject({
  assistant_id: Name,
  input: optional(z.unknown()),
  command: optional(
    z.strictObject({
      resume: z.unknown().optional(),
      goto: optional(z.literal("__end__", { error: 'is not supported by Countersign, except for "__end__"' })),
      update: unsupported,
    }),
  ),
  config: optional(
    z.strictObject({
      configurable: optional(dictionary),
      metadata: optional(dictionary),
      tags: optional(z.array(z.string())),
      run_name: optional(z.string()),
      recursion_limit: optional(z.int()),
    }),
  ),
  context: optional(dictionary),
  metadata: optional(dictionary),
  checkpoint: optional(Checkpoint.refine(({ checkpoint_ns }) => !checkpoint_ns, "must be of the root graph")),
  checkpoint_id: optional(Name),
  stream_mode: optional(toList(RunStreamMode)),
  stream_subgraphs: optional(z.boolean()),
  multitask_strategy: optional(z.enum(["reject", "enqueue", "interrupt", "rollback"])),
  on_disconnect: optional(z.enum(["cancel", "continue"])),
  if_not_exists: optional(z.enum(["create", "reject"])),
  on_completion: optional(z.enum(["keep", "complete"])),
  // Every run is durable and resumable, and every resume is strict.
  stream_resumable: optional(z.boolean()),
  strict_resume: optional(z.boolean()),
  checkpoint_during: optional(z.boolean()),
  durability: optional(z.enum(["sync", "async", "exit"])),
  interrupt_before: unsupported,
  interrupt_after: unsupported,
  webhook: unsupported,
  after_seconds: unsupported,
  feedback_keys: unsupported,
  langsmith_tracer: unsupported,
});
export type RunCreate = z.output<typeof RunCreate>;

export const RunListQuery = z.object({
  limit: createLimit(10),
  offset,
  status: z.enum(["pending", "running", "error", "success", "timeout", "interrupted"]).optional(),
});
export const RunJoinQuery = z.object({ cancel_on_disconnect: z.stringbool().optional() });
export const RunCancelQuery = z.object({
  action: z.literal("interrupt", { error: 'is not supported by Countersign, except for "interrupt"' }).optional(),
});

const EditedAction = z.object({ name: z.string().optional(), args: dictionary });
export const ResumeDecisions = z.object({
  decisions: z.array(
    z
      .discriminatedUnion("type", [
        z.strictObject({ type: z.literal("approve") }),
        z.strictObject({ type: z.literal("reject"), message: optional(boundedText) }),
        z
          .strictObject({
            type: z.literal("edit"),
            editedAction: EditedAction.optional(),
            edited_action: EditedAction.optional(),
          })
          .transform(({ type, editedAction, edited_action }) => ({ type, action: editedAction ?? edited_action }))
          .pipe(z.object({ type: z.literal("edit"), action: EditedAction })),
      ])
      .nullable(),
  ),
});
export type ChatDecision = NonNullable<z.output<typeof ResumeDecisions>["decisions"][number]>;

const namespace = z.array(z.string()).max(100);
export const ItemKey = z.strictObject({ namespace, key: z.string() });
export const ItemQuery = z.object({ namespace: z.string().default(""), key: z.string() });
export const ItemPut = ItemKey.extend({ value: dictionary, index: optional(z.literal(false)), ttl: unsupported });
export const ItemSearch = z.strictObject({
  namespace_prefix: namespace.default([]),
  filter: optional(searchableJson),
  limit: createLimit(10),
  offset,
  query: unsupported,
  refresh_ttl: optional(z.boolean()),
});
export const NamespaceSearch = z.strictObject({
  prefix: optional(namespace),
  suffix: optional(namespace),
  max_depth: optional(z.int().min(1).max(100)),
  limit: createLimit(100),
  offset,
});
