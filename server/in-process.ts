// Adapts the services for a program that embeds Countersign in its own process.

import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph";
import { v7 as uuid } from "uuid";
import { z } from "zod";
import { cloneJson } from "../nodes/common/json.js";
import { type Duration, durationSchema, parseOptions, parseRequestInput } from "../nodes/common/options.js";
import type { Untyped } from "../nodes/common/types.js";
import type { User } from "../nodes/domain/schemas.js";
import { getPregel } from "../nodes/execution/langgraph/structure.js";
import { type Actor, IN_PROCESS, parseUser } from "./auth/identity.js";
import { CommentBody } from "./common/schemas/comments.js";
import { DecisionBody, EditBody, ResolutionBody, ResponseBody } from "./common/schemas/requests.js";
import type { RunRequest } from "./common/schemas/streams.js";
import {
  InputBody,
  ResumeBody,
  StartBody,
  StateQuery,
  StateUpdateBody,
  type ThreadView,
  TurnConfigBody,
} from "./common/schemas/threads.js";
import type { AnyGraphUpdate, AnyGraphValues, GraphInput, GraphValues } from "./graph-types.js";
import { type ChunkOptions, chunkOptions, iterateChunks, toRunRequest } from "./in-process-streams.js";
import type { Registry } from "./runner/registry.js";
import type { LocalConfigs } from "./runner/turn-config.js";
import type { RequestService } from "./services/requests/request-service.js";
import type { ThreadStateService } from "./services/threads/state-service.js";
import type { StreamService } from "./services/threads/stream-service.js";
import type { ThreadService } from "./services/threads/thread-service.js";

export interface ActorOptions {
  /** The user who performs the operation. */
  as: User;
}

export interface InvokeOptions
  extends ActorOptions,
    Pick<z.input<typeof StartBody>, "subject">,
    z.input<typeof TurnConfigBody> {
  /** Continues this thread, or starts it if it does not exist. */
  threadId?: string;
  onPending?: "refuse" | "cancel";
  /** Continues `threadId` from this checkpoint, as a new branch. The input may then be null. */
  checkpointId?: string;
  /** Called in each run of the turn that this process executes. */
  callbacks?: RunnableConfig["callbacks"];
  /** Aborts the run, and fails the turn, until the call returns. */
  signal?: AbortSignal;
}

export type GetStateOptions = ActorOptions & z.output<typeof StateQuery>;
export type UpdateStateOptions = ActorOptions & Omit<z.input<typeof StateUpdateBody>, "values" | "undefinedPaths">;

export interface StreamOptions extends InvokeOptions, ChunkOptions {}

export interface JoinStreamOptions extends ActorOptions, ChunkOptions {
  /** The `lastEventId` of an earlier stream, which this one continues. "-1" replays all that is retained. */
  lastEventId?: string;
  /** Ends the iteration. */
  signal?: AbortSignal;
}

export type Thread<Values = Untyped> = Omit<ThreadView, "values"> & { values: Values };

interface Dependencies {
  requests: RequestService;
  threads: ThreadService;
  streams: StreamService;
  registry: Registry;
  threadStates: ThreadStateService;
  localConfigs: LocalConfigs;
  /** Starts this replica's runner. Idempotent. */
  start(): Promise<void>;
}

// These schemas only reject unknown keys. The values are validated with the schemas of the HTTP API.
const any = z.unknown().optional();
const invokeOptions = z.strictObject({
  as: any,
  threadId: any,
  subject: any,
  onPending: any,
  checkpointId: any,
  ...Object.fromEntries(Object.keys(TurnConfigBody.shape).map((key) => [key, any])),
  callbacks: z
    .custom((value) => typeof value === "object" && value !== null, "expected handlers or a manager")
    .optional(),
  signal: z.instanceof(AbortSignal).optional(),
});
const streamOptions = invokeOptions.extend(chunkOptions);
const joinOptions = z.strictObject({
  ...chunkOptions,
  as: any,
  lastEventId: z.string().optional(),
  signal: z.instanceof(AbortSignal).optional(),
});
const ContinueBody = StartBody.extend({ input: any }).required({ id: true });
const waitOptions = z.strictObject({ as: any, timeout: durationSchema.optional() });

const toActor = (options?: Partial<ActorOptions>): Actor => ({
  user: parseUser(options?.as, "`as`"),
  channel: IN_PROCESS,
});

export function createInProcessApi<Graphs>({
  threadStates,
  localConfigs,
  requests,
  threads,
  streams,
  registry,
  start,
}: Dependencies) {
  /** A call that follows `joinStream` waits for it, so that the run which the call starts is streamed. */
  let pendingJoins: Promise<unknown> | undefined;

  async function waitForThread(
    id: string,
    options: Partial<ActorOptions> & { timeout?: Duration } = {},
    signal?: AbortSignal,
  ) {
    const { timeout = Infinity } = parseOptions("wait()", waitOptions, options);
    const actor = options.as && toActor(options);
    await start();
    const thread = await threads.get(actor, id, timeout / 1000, signal);
    // Cloned because a new request shares its ruling object with the policy, and so with later requests.
    return { ...thread, requests: cloneJson(thread.requests) } as Thread;
  }

  async function submitTurn(
    graph: string,
    input: unknown,
    options: InvokeOptions,
    localId?: string,
    stream?: RunRequest,
  ) {
    const { threadId: id, subject, onPending, checkpointId } = options;
    const actor = toActor(options);
    const config = { ...parseRequestInput(TurnConfigBody, options), localId };
    await start();
    await pendingJoins;
    if (id === undefined && checkpointId === undefined) {
      return threads.start(actor, { ...parseRequestInput(StartBody, { stream, graph, input, subject }), ...config });
    }
    const body = parseRequestInput(ContinueBody, { stream, graph, input, id, subject });
    const inputBody = parseRequestInput(InputBody, { stream, input, onPending, checkpointId });
    return threads.startOrContinue(actor, { ...body, input, ...config }, { ...inputBody, ...config });
  }

  async function runTurn(
    graph: string,
    input: unknown,
    options: InvokeOptions,
    stream?: { run: RunRequest; onSubmit(): void },
  ) {
    const { as, callbacks, signal } = options;
    signal?.throwIfAborted();
    const local = callbacks || signal ? { id: uuid(), callbacks, signal } : undefined;
    if (local) localConfigs.add(local);
    const { id } = await submitTurn(graph, input, options, local?.id, stream?.run).catch((error) => {
      localConfigs.delete(local?.id);
      throw error;
    });
    stream?.onSubmit();
    const thread = await waitForThread(id, { as }, signal);
    if (thread.status === "running" || thread.error?.code === "aborted") signal?.throwIfAborted();
    // A timeout that expires during the pause must not abort the run that an approval starts.
    if (local) local.signal = undefined;
    if (!callbacks) localConfigs.delete(local?.id);
    return thread;
  }

  const adaptRequestMethod =
    <Body extends z.ZodType, View>(
      bodySchema: Body,
      method: (actor: Actor, id: string, body: z.output<Body>) => Promise<View>,
    ) =>
    async (id: string, body: z.input<Body>, options: ActorOptions) => {
      await pendingJoins;
      // Cloned because the view shares objects with a request that may be about to execute.
      return cloneJson(await method.call(requests, toActor(options), id, parseRequestInput(bodySchema, body)));
    };

  return {
    /** Starts a thread, or its next turn, and resolves when it pauses or ends. */
    async invoke<Name extends keyof Graphs & string>(
      graph: Name,
      input: GraphInput<Graphs[Name]>,
      options: InvokeOptions,
    ): Promise<Thread<GraphValues<Graphs[Name]>>> {
      parseOptions("invoke()", invokeOptions, options);
      return runTurn(graph, input, options);
    },

    /** Like `invoke`, but yields LangGraph's stream chunks. Ending the iteration early does not stop the thread. */
    stream<Name extends keyof Graphs & string>(
      graph: Name,
      input: GraphInput<Graphs[Name]>,
      options: StreamOptions,
    ): AsyncIterable<Untyped> & { threadId: string } {
      parseOptions("stream()", streamOptions, options);
      const actor = toActor(options);
      const registered = registry.graphs.get(graph);
      const {
        threadId = uuid(),
        streamMode = registered && getPregel(registered).streamMode?.[0],
        subgraphs,
      } = options;
      const run = { ...toRunRequest({ streamMode, subgraphs }), runId: uuid() };
      const submission = Promise.withResolvers<void>();
      const turn = runTurn(graph, input, { ...options, threadId }, { run, onSubmit: submission.resolve });
      const events = Promise.race([submission.promise, turn]).then(() =>
        streams.join(async () => actor, threadId, { ...run, signal: options.signal }),
      );
      return Object.assign(iterateChunks(events, { ...options, streamMode }, turn), { threadId });
    },

    /** Yields LangGraph's chunks from now on, through pauses and from any replica, until the thread ends. */
    joinStream(threadId: string, options: JoinStreamOptions) {
      const { lastEventId: after, signal } = parseOptions("joinStream()", joinOptions, options);
      const actor = toActor(options);
      const events = start().then(() =>
        streams.join(async () => actor, threadId, { ...toRunRequest(options), after, signal }),
      );
      pendingJoins = Promise.allSettled([pendingJoins, events]).then(() => {});
      return iterateChunks(events, options);
    },

    /** Resolves when the thread is not running. Without `as`, returns its starter's view. */
    wait: (
      id: string,
      options?: Partial<ActorOptions> & { timeout?: Duration },
    ): Promise<Thread<AnyGraphValues<Graphs>>> => waitForThread(id, options),
    decide: adaptRequestMethod(DecisionBody, requests.decide),
    addComment: adaptRequestMethod(CommentBody, requests.addComment),
    listComments: async (id: string, options: ActorOptions) =>
      (await requests.listComments(toActor(options), id)).items,
    respond: adaptRequestMethod(ResponseBody, requests.respond),
    edit: adaptRequestMethod(EditBody, requests.edit),
    settle: adaptRequestMethod(ResolutionBody, requests.settle),

    /** Returns LangGraph's `StateSnapshot` of the thread, or of one of its checkpoints or subgraphs. */
    async getState(
      threadId: string,
      options: GetStateOptions,
    ): Promise<Omit<StateSnapshot, "values"> & { values: AnyGraphValues<Graphs> }> {
      const { as, ...query } = options ?? {};
      return threadStates.getState(toActor({ as }), threadId, parseOptions("getState()", StateQuery, query));
    },

    /** Applies `values` as the output of `asNode`, and returns the new checkpoint's config. No node runs. */
    async updateState(
      threadId: string,
      values: AnyGraphUpdate<Graphs> | null,
      options: UpdateStateOptions,
    ): Promise<RunnableConfig> {
      const { as, ...body } = options ?? {};
      return threads.updateState(
        toActor({ as }),
        threadId,
        parseOptions("updateState()", StateUpdateBody, { ...body, values }),
      );
    },

    /** Resumes an `interrupt` that is not a gate, and resolves when the thread pauses or ends. */
    async resume(
      threadId: string,
      body: z.input<typeof ResumeBody>,
      options: ActorOptions,
    ): Promise<Thread<AnyGraphValues<Graphs>>> {
      await start();
      await pendingJoins;
      await threads.resume(toActor(options), threadId, parseRequestInput(ResumeBody, body));
      return waitForThread(threadId, { as: options.as });
    },
  };
}
