import type { RunnableConfig } from "@langchain/core/runnables";
import { isInteropZodSchema } from "@langchain/core/utils/types";
import { z } from "zod";
import { InvalidArguments, Problem, type RetryOption } from "../common/errors.js";
import { isPlainObject, type JsonObject, LIMITS, toPlainJson } from "../common/json.js";
import { type Duration, durationSchema, functionSchema, parseOptions } from "../common/options.js";
import { isPathInSchema, isPathInValue } from "../common/redaction/paths.js";
import type { Awaitable, Untyped } from "../common/types.js";
import { refuseUndefinedEntries } from "../common/undefined-arguments.js";
import { type JsonPath, listUndefinedPaths } from "../common/undefined-paths.js";
import type { Display } from "../domain/display.js";
import type { ProviderOutcome } from "../domain/request.js";
import { type Outcome, Tier, type User } from "../domain/schemas.js";
import { parseWithSchema, type Schema, schemaOption, toInputJsonSchema } from "./schema.js";

/** The call metadata that every function of an action receives. */
export interface CallInfo {
  requestId: string;
  threadId: string;
  requester: User;
  /** The result of the service's `context` hook, which is never stored, merged over the turn's `context`. */
  context: Untyped;
  /** Aborts only at this function's timeout. */
  signal: AbortSignal;
}

export interface ExecuteInfo<Preview = Untyped> extends CallInfo {
  /** The same for every attempt at this version, also after a restart or a restore. */
  idempotencyKey: string;
  /** The preview that the approver saw. */
  preview: Preview;
  /** The approved call's arguments before the schema and `resolve` were applied. */
  input: JsonObject;
  /** The attempt number, from 1. All attempts share the idempotency key. */
  attempt: number;
  /** The result of an earlier attempt that returned `partial` with `retry`. Only the remainder is left to do. */
  partialResult?: unknown;
  /** The calling node's LangGraph config. A retry runs outside any node, and gets only `context`. */
  config: RunnableConfig;
}

export interface ReconcileInfo<Preview = Untyped> extends CallInfo {
  idempotencyKey: string;
  preview: Preview;
  /** The provider's id for the call, if an attempt returned one. */
  providerId: string | undefined;
  /** When the first attempt that may have had an effect began. */
  startedAt: Date;
  /** The recorded outcome: `succeeded` while a success is monitored. */
  outcome: Outcome;
}

/** An invalid `after` falls back to the default backoff: a throw here would turn a known outcome into `unknown`. */
export function toRetryAfterMs(retry: RetryOption | undefined): number | undefined {
  if (!retry) return undefined;
  return retry === true ? 0 : (durationSchema.safeParse(retry.after).data ?? 0);
}

/** A result of `execute` with an explicit outcome. Created by `succeeded`, `partial` and `accepted`. */
export class ExecutionReport<Result = unknown> {
  constructor(readonly providerOutcome: ProviderOutcome & { result?: Result }) {}
}

/** Reports success. A plain return value does too, with `result.id` as the provider's id. */
export const succeeded = <Result>(result: Result, options: Pick<ProviderOutcome, "providerId" | "monitorMs"> = {}) =>
  new ExecutionReport<Result>({ outcome: "succeeded", result, ...options });

/** Reports a partial effect. The remainder is attempted only if `retry` is set. */
export const partial = <Result>(
  result: Result,
  { retry, ...options }: { providerId?: string; error?: string; retry?: RetryOption } = {},
) => new ExecutionReport<Result>({ outcome: "partial", result, ...options, retryAfterMs: toRetryAfterMs(retry) });

/** Reports that the provider queued the call. `reconcile` is polled with `providerId` until the call ends. */
export const accepted = (providerId: string) => new ExecutionReport<never>({ outcome: "executing", providerId });

export interface ActionOptions<Input = Untyped, Args = Input, Preview = Untyped> {
  /** Increment it when the meaning of the arguments changes: open requests are then reviewed again. */
  version?: string | number;
  tier?: Tier | ((args: Args, preview: Preview) => Awaitable<Tier>);
  /** Computes the final arguments, once per version. */
  resolve?: (args: Input, info: CallInfo) => Awaitable<Args>;
  /** Reads the current state of the target. If it differs just before execution, the request is reviewed again. */
  preview?: (args: Args, info: CallInfo) => Awaitable<Preview>;
  display?: (args: Args, preview: Preview) => Awaitable<Display>;
  /** The fields that a reviewer may change. Default: every field of the schema. */
  editable?: readonly (keyof NoInfer<Input> & string)[];
  /** Adjusts an edit before it is passed to the schema and `resolve`, or refuses it with `InvalidArguments`. */
  onEdit?: (edited: JsonObject, previous: JsonObject) => JsonObject;
  /** Fields, or paths such as `card.pin`, that are redacted for all but approvers, and in email, logs and webhooks. */
  sensitive?: readonly string[];
  /** Default: 30 seconds. */
  timeout?: Duration;
  /** Queries the provider for the outcome of an attempt. It must be read-only. */
  reconcile?: (args: Args, info: ReconcileInfo<Preview>) => Awaitable<ProviderOutcome>;
  /** How long an `accepted` call may stay `executing` before it becomes `unknown`. Default: 3 days. */
  pendingTimeout?: Duration;
  /** The provider deduplicates calls with one idempotency key for `window`. */
  idempotent?: { window: Duration };
  /** Returns whether `error` proves that the call had no effect, as `NotExecuted` does. */
  notExecuted?: (error: Untyped) => boolean;
}

type Output<S> = S extends z.ZodType ? z.output<S> : Untyped;

export interface ActionDefinition<S = Schema, Args = Output<S>, Preview = Untyped, Result = unknown>
  extends ActionOptions<Output<S>, Args, Preview> {
  name: string;
  description?: string;
  /** A zod schema, or a JSON Schema, of an object. */
  schema: S;
  execute: (args: Args, info: ExecuteInfo<Preview>) => Awaitable<Result | ExecutionReport<Result>>;
  /** @internal Converts the schema's output to JSON, for a tool whose schema produces other values. */
  serializeArgs?: (parsed: unknown) => unknown;
}

export const actionOptions = z.strictObject({
  version: z.union([z.string(), z.number()]).optional(),
  tier: z
    .unknown()
    .superRefine((tier, context) => {
      const issue = typeof tier === "function" ? undefined : Tier.safeParse(tier).error?.issues[0];
      if (issue) context.addIssue(issue.message);
    })
    .optional(),
  resolve: functionSchema().optional(),
  preview: functionSchema().optional(),
  display: functionSchema().optional(),
  editable: z.array(z.string()).optional(),
  sensitive: z.array(z.string()).optional(),
  onEdit: functionSchema().optional(),
  timeout: durationSchema.optional(),
  pendingTimeout: durationSchema.optional(),
  reconcile: functionSchema().optional(),
  idempotent: z.strictObject({ window: durationSchema }).optional(),
  notExecuted: functionSchema().optional(),
});

const definitionSchema = actionOptions.extend({
  name: z.string().regex(/^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.:-]{0,127}$/u, "use letters, digits, _ . : and -"),
  description: z.string().optional(),
  schema: schemaOption,
  execute: functionSchema(),
  serializeArgs: functionSchema().optional(),
});

/** A named operation that runs only through the gate. */
export class Action<Input = Untyped, Result = Untyped, Name extends string = string> {
  declare readonly types?: { input: Input; result: Result };
  readonly name: Name;
  readonly version: string;
  readonly timeoutMs: number;
  readonly pendingTimeoutMs: number;
  readonly windowMs: number | undefined;
  /** The input schema, as JSON Schema. */
  readonly jsonSchema: JsonObject;
  /** The sensitive paths that the schema lacks, and that `resolve` must therefore add. */
  readonly #undeclaredPaths: string[];

  constructor(readonly definition: ActionDefinition<Schema, Untyped>) {
    const options = parseOptions(`Action ${JSON.stringify(definition?.name)}`, definitionSchema, definition);
    this.name = options.name as Name;
    this.version = String(options.version ?? 1);
    this.timeoutMs = options.timeout ?? 30_000;
    this.pendingTimeoutMs = options.pendingTimeout ?? 3 * 24 * 3_600_000;
    this.windowMs = options.idempotent?.window;
    this.jsonSchema = toInputJsonSchema(definition.schema);
    this.#checkFields("editable", options.editable);
    this.#undeclaredPaths = options.sensitive?.filter((path) => !isPathInSchema(this.jsonSchema, path)) ?? [];
    if (!definition.resolve) this.checkSensitivePaths({});
  }

  /** A sensitive path that is in neither the schema nor the result of `resolve` would hide nothing. */
  checkSensitivePaths(resolved: unknown) {
    const path = this.#undeclaredPaths.find((undeclared) => !isPathInValue(resolved, undeclared));
    if (path === undefined) return;
    throw new Problem("invalid_option", {
      detail: `Action "${this.name}": sensitive names "${path}", which is in neither its schema nor the result of resolve.`,
      remedy: 'Use the whole path, such as "card.pin". Have resolve return a field that it does not add as undefined.',
    });
  }

  /** The schema's top-level fields, where it lists them. */
  get fields(): string[] | undefined {
    const { properties } = this.jsonSchema;
    return isPlainObject(properties) ? Object.keys(properties) : undefined;
  }

  #checkFields(option: string, names: string[] = []) {
    const { fields } = this;
    const unknownField = names.find((field) => fields && !fields.includes(field));
    if (unknownField === undefined) return;
    throw new Problem("invalid_option", {
      detail: `Action "${this.name}": ${option} names "${unknownField}", which is not a top-level field of its schema.`,
      remedy: `Use one of: ${fields?.join(", ")}.`,
    });
  }

  /** A caller's arguments as plain JSON. `droppedPaths` held `undefined` before a client serialized them. */
  toJsonArgs(input: unknown, droppedPaths: readonly JsonPath[] = []): JsonObject {
    const args = toPlainArgs(input);
    refuseUndefinedEntries(this.jsonSchema, [...droppedPaths, ...listUndefinedPaths(input)]);
    return args;
  }

  /** Validates `input` against the schema, and returns it with the schema's defaults. */
  async parse(input: JsonObject): Promise<unknown> {
    const { schema, serializeArgs } = this.definition;
    const parsed = await parseWithSchema(schema, input);
    return serializeArgs && isInteropZodSchema(schema) ? serializeArgs(parsed) : parsed;
  }
}

/** Arguments as a plain JSON object within the limits. */
export function toPlainArgs(value: unknown): JsonObject {
  const args = toPlainJson(value, "args", LIMITS.args);
  if (isPlainObject(args)) return args;
  throw new InvalidArguments("The arguments must be an object");
}

export function defineAction<
  S extends Schema,
  Args = Output<S>,
  Preview = Untyped,
  Result = unknown,
  Name extends string = string,
>(
  options: ActionDefinition<S, Args, Preview, Result> & { name: Name },
): Action<S extends z.ZodType ? z.input<S> : Untyped, Result, Name> {
  return new Action(options as ActionDefinition<Schema, Untyped>);
}
