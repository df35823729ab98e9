import type { Logger } from "pino";
import { z } from "zod";
import { escapedPasswordCheck } from "../nodes/actions/common.js";
import { functionSchema } from "../nodes/common/options.js";
import type { Policy } from "../nodes/domain/policy.js";
import { Name, type User } from "../nodes/domain/schemas.js";
import { Action } from "../nodes/execution/action.js";
import { withHookTimeout } from "../nodes/execution/hooks.js";
import { isGraph } from "../nodes/execution/langgraph/structure.js";
import type { Identity } from "./auth/identity.js";
import { SignInOptions } from "./auth/options.js";
import { remoteOptions } from "./mcp/options.js";
import { channelOptions } from "./notifications/options.js";
import type { Graph, GraphFactory } from "./runner/graph-factories.js";
import { runnerOptions } from "./runner/options.js";
import type { ThreadInfo } from "./runner/thread-info.js";
import { operationOptions } from "./services/operations/options.js";
import type { Database } from "./store/open.js";

const hasMethods = (value: unknown, ...names: string[]) =>
  names.every((name) => typeof (value as Record<string, unknown> | null)?.[name] === "function");

const isDatabase = (value: unknown) =>
  typeof value === "string"
    ? /^\s*(postgres(ql)?:\/\/.*|embedded|)\s*$/i.test(value)
    : hasMethods(value, "query", "connect") || z.strictObject({ embedded: z.string().min(1) }).safeParse(value).success;

const withIdentityTimeouts = (identity: Identity): Identity => ({
  authenticate: withHookTimeout("identity.authenticate", identity.authenticate.bind(identity)),
  find: withHookTimeout("identity.find", identity.find.bind(identity)),
  members: identity.members && withHookTimeout("identity.members", identity.members.bind(identity)),
});

const Origin = z
  .url({ protocol: /^https?$/, error: 'expected an origin, such as "https://chat.example.com"', abort: true })
  .refine(
    (url) => new URL(url).href === `${new URL(url).origin}/` && !url.includes("*"),
    "must have no path or wildcard",
  )
  .transform((url) => new URL(url).origin);

export const Options = z.strictObject({
  /** Compiled graphs and agents, or functions that build one, by the name that starts them. */
  graphs: z
    .record(
      Name,
      z.custom<Graph | GraphFactory>(
        (value) => isGraph(value) || typeof value === "function",
        "expected a compiled graph or an agent, or a function that returns one",
      ),
    )
    .default({}),
  /** Actions that remote agents may propose. */
  actions: z
    .array(z.instanceof(Action, { error: "expected an action from defineAction()" }))
    .readonly()
    .default([]),
  /** Actions, gated tools or graphs that start-up cannot find, because a plain function calls them. */
  internalActions: z.array(z.custom<object>()).readonly().default([]),
  /** Tools that a model may call outside the gate. Any other ungated tool fails start-up, or its thread before the tool runs. */
  ungatedTools: z
    .array(z.union([z.string().min(1), z.instanceof(RegExp)], { error: "expected a tool's name or a RegExp" }))
    .readonly()
    .default([]),
  database: z
    .custom<Database>(isDatabase, 'expected a postgres:// URL, a pg Pool, "embedded" or { embedded: directory }')
    .check(escapedPasswordCheck)
    .transform((database) => (typeof database === "string" ? database.trim() || undefined : database))
    .optional(),
  /** The Postgres schema of the service's tables. */
  schema: z
    .string()
    .regex(/^[a-z_][a-z0-9_]{0,62}$/, "use lower-case letters, digits and _")
    .default("countersign"),
  policy: functionSchema<Policy>().optional(),
  identity: z
    .custom<Identity>((value) => hasMethods(value, "authenticate", "find"), "expected { authenticate, find }")
    .transform(withIdentityTimeouts)
    .optional(),
  /** How people sign in to the built-in accounts. */
  signIn: SignInOptions.optional(),
  /** Who, besides its starter, may read a thread's raw state. */
  mayInspect: functionSchema<(user: User, thread: ThreadInfo) => boolean | Promise<boolean>>()
    .transform((hook) => withHookTimeout("mayInspect", hook))
    .optional(),
  /** Builds what a run needs and must never store, such as a user's credentials. */
  context: functionSchema<(run: { thread: ThreadInfo; requester: User }) => unknown>()
    .transform((hook) => withHookTimeout("context", hook))
    .optional(),
  /** The service's external URL, with any path prefix. */
  publicUrl: z
    .url({ protocol: /^https?$/ })
    .transform((url) => url.replace(/\/+$/, ""))
    .optional(),
  /** Origins whose pages may call `/v1` and `/langgraph`, with cookies. */
  cors: z.strictObject({ origins: z.array(Origin).readonly() }).default({ origins: [] }),
  ...channelOptions,
  /** How many of one tenant's threads a replica runs concurrently. Those that wait for a provider do not count. */
  concurrency: z.int().min(1).default(100),
  ...runnerOptions,
  ...remoteOptions,
  ...operationOptions,
  /** A log level, or a custom pino logger. */
  log: z
    .union([
      z.enum(["debug", "info", "warn", "error", "silent"]),
      z.custom<Logger>((value) => hasMethods(value, "debug", "info", "warn", "error")),
    ])
    .default("info"),
});

export type ServiceOptions = z.input<typeof Options>;
export type Options = z.output<typeof Options>;
