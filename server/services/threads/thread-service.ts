import type { RunnableConfig } from "@langchain/core/runnables";
import { v7 as uuid } from "uuid";
import type { z } from "zod";
import { PROPOSAL_GRAPH } from "../../../graphs/proposal.js";
import { Problem } from "../../../nodes/common/errors.js";
import { withTimeout } from "../../../nodes/common/timeout.js";
import { getTenant, type UserAction } from "../../../nodes/domain/request.js";
import { toPublicThreadId, toScopedThreadId } from "../../../nodes/domain/thread-id.js";
import { getPregel } from "../../../nodes/execution/langgraph/structure.js";
import type { Actor } from "../../auth/identity.js";
import { createForbiddenError, isStarter, mayStart } from "../../auth/permissions.js";
import type { CancelBody, PageQuery } from "../../common/schemas/common.js";
import type { RunRequest } from "../../common/schemas/streams.js";
import type {
  ForkBody,
  InputBody,
  ResumeBody,
  RetryBody,
  StartBody,
  StateUpdateBody,
  ThreadQuery,
} from "../../common/schemas/threads.js";
import type { Registry } from "../../runner/registry.js";
import type { Runner } from "../../runner/runner.js";
import { createLimitError } from "../../store/caller-limits.js";
import type { PubSub } from "../../store/pubsub.js";
import { createInvalidCursorError } from "../../store/requests.js";
import type { ThreadWatcher } from "../../store/thread-watcher.js";
import { readThread } from "../../store/threads.js";
import type { Thread } from "../../store/types.js";
import { createAdmission } from "../caller-limits.js";
import {
  type AccessDependencies,
  authorizeRead,
  findThread,
  loadPermissions,
  requireConfigPermission,
  requirePermission,
  requireUnrestrictedKey,
  requireUnsharedId,
  type ThreadAccess,
  type ThreadPermission,
} from "./access.js";
import {
  createConflictError,
  type PlannedWrite,
  planCancel,
  planCancelRun,
  planResume,
  planRetry,
} from "./commands.js";
import { createFork, type ForkDependencies } from "./fork.js";
import { assertValidInput, requireGraph } from "./graphs.js";
import { listVisibleThreads } from "./list.js";
import { buildThread } from "./new-thread.js";
import { waitForAnswerValidation } from "./resume-validation.js";
import { planStateUpdate, planTurn } from "./state-updates.js";
import { describeGraph } from "./structure.js";
import { ThreadViews } from "./views.js";

interface Dependencies extends AccessDependencies, ForkDependencies {
  pubsub: PubSub;
  watcher: ThreadWatcher;
  registry: Registry;
  runner: Runner;
}

type StartInput = z.output<typeof StartBody>;
type Planner = (access: ThreadAccess, userAction: UserAction) => PlannedWrite | Promise<PlannedWrite>;

const toStreamWrite = ({ stream }: { stream?: RunRequest }) => stream && { run: stream };

/** The use cases of threads. Every `id` is a public thread id. */
export class ThreadService {
  readonly #views: ThreadViews;

  constructor(private readonly dependencies: Dependencies) {
    this.#views = new ThreadViews(dependencies);
  }

  /** Returns the unredacted thread with the actor's permissions. Throws `not_found` unless the actor may see it. */
  find({ user }: Pick<Actor, "user">, id: string) {
    return findThread(this.dependencies, user, id);
  }

  /** Long-polls for up to `waitSeconds` while the thread is running. Without `actor`, returns the starter's view. */
  async get(actor: Actor | undefined, id: string, waitSeconds = 0, signal?: AbortSignal) {
    const { db, watcher, runner } = this.dependencies;
    const user = actor?.user;
    const deadline = performance.now() + waitSeconds * 1000;
    // A run on this replica returns the thread from memory, which saves a query.
    const localThread = waitSeconds > 0 && runner.getRunningThread(id);
    if (localThread && toPublicThreadId(localThread.id) === id && (!user || isStarter(user, localThread))) {
      if (!user) await requireUnsharedId(db, id);
      const result = await withTimeout(waitSeconds * 1000, () => runner.waitForRun(id)).catch(() => undefined);
      if (result) {
        return this.#views.loadThread(await authorizeRead(this.dependencies, result, user), { values: result.values });
      }
    }
    let access: ThreadAccess | undefined;
    // The storage id almost always equals `id`. Otherwise the first read returns the id to watch.
    for (let watchedId = id; !access || access.thread.id !== watchedId;) {
      watchedId = access?.thread.id ?? id;
      for await (const hasChanged of watcher.watch(watchedId, { timeoutMs: deadline - performance.now(), signal })) {
        if (hasChanged || !access) access = await findThread(this.dependencies, user, id);
        const { thread } = access;
        if (thread.id !== watchedId || (await this.#views.getEffectiveStatus(thread)).status !== "running") break;
      }
    }
    return this.#views.loadThread(access);
  }

  /** The items omit state values and requests. */
  async list({ user }: Actor, query: z.output<typeof ThreadQuery>) {
    const { items, cursor } = await listVisibleThreads(this.dependencies, user, query);
    const loadSummary = async (thread: Thread) => {
      const permissions = await loadPermissions(this.dependencies, user, thread);
      return this.#views.loadThread({ thread, requests: [], user, permissions });
    };
    return { items: await Promise.all(items.map(loadSummary)), cursor };
  }

  async getHistory(actor: Actor, id: string, query: z.output<typeof PageQuery>) {
    if (query.cursor && !/^-?\d{1,9}$/.test(query.cursor)) throw createInvalidCursorError();
    return this.#views.loadHistory(await this.find(actor, id), query);
  }

  async getGraph(actor: Actor, id: string) {
    const { thread } = await this.find(actor, id);
    return describeGraph(getPregel(requireGraph(this.dependencies.registry, thread)));
  }

  /**
   * Until the thread ends, yields each checkpoint after `lastStep`, and the thread whenever it changes.
   * `authenticate` is called before each read and periodically, so revoking access ends the iteration.
   */
  async *watch(authenticate: () => Promise<Actor>, id: string, lastStep: number, signal: AbortSignal) {
    let { thread } = await this.find(await authenticate(), id);
    let previousFingerprint = "";
    for await (const hasChanged of this.dependencies.watcher.watch(thread.id, { signal })) {
      const actor = await authenticate();
      if (!hasChanged) {
        await authorizeRead(this.dependencies, { thread, requests: [] }, actor.user);
        continue;
      }
      const access = await this.find(actor, id);
      thread = access.thread;
      const { status, head } = thread;
      const fingerprint = JSON.stringify([status, head, access.requests.map((request) => request.head)]);
      if (fingerprint === previousFingerprint) continue;
      previousFingerprint = fingerprint;
      for await (const checkpoint of this.#views.iterateCheckpoints(access, lastStep, signal)) {
        yield { type: "checkpoint", data: checkpoint } as const;
        lastStep = checkpoint.step;
      }
      yield { type: "thread", data: { ...(await this.#views.loadThread(access)), values: undefined } } as const;
      if (status !== "running" && status !== "waiting") return;
    }
  }

  /** Resolves when this replica's current run of the thread, if any, has ended. */
  waitForLocalRun({ user }: Actor, id: string) {
    const { runner } = this.dependencies;
    const tenant = getTenant(user);
    const isOwnRun = (storageId: string) => runner.getRunningThread(storageId)?.tenant === tenant;
    const storageIds = [id, toScopedThreadId(id, tenant)].filter(isOwnRun);
    return Promise.all(storageIds.map((storageId) => runner.waitForRun(storageId)));
  }

  /** Idempotent if `body.id` is set. */
  async start(actor: Actor, body: StartInput) {
    const { db, registry, runner, defaultLimits } = this.dependencies;
    const { user } = actor;
    requireUnrestrictedKey(actor);
    if (!mayStart(user))
      throw createForbiddenError(`User ${user.id} needs the role agent or requester to start a thread.`);
    const names = [...registry.graphs.keys()].filter((name) => name !== PROPOSAL_GRAPH);
    if (!names.includes(body.graph)) {
      throw new Problem("unknown_graph", {
        status: 400,
        detail: `There is no graph named ${JSON.stringify(body.graph)}.`,
        remedy: `Use one of: ${names.join(", ") || "(none is registered)"}.`,
      });
    }
    const thread = await buildThread(this.dependencies, actor, body);
    const { id } = thread;
    const admission = createAdmission(defaultLimits, actor, user.id);
    const stream = toStreamWrite(body);
    let existing: Thread | undefined;
    for (const storageId of [id, toScopedThreadId(id, thread.tenant)]) {
      const write = { thread: storageId, create: { ...thread, id: storageId }, admission, stream };
      const reply = await runner.submit(thread, write, true, { input: body.input });
      if (reply.refusal) throw createLimitError(reply.refusal);
      if (reply.verdict === "stored") return { id };
      existing = (await readThread(db, storageId))?.thread;
      if (existing?.tenant === thread.tenant) break;
    }
    if (existing && isStarter(user, existing) && existing.state.origin === thread.state.origin) return { id };
    const remedy = "Use a different id, or send input to the existing thread.";
    throw createConflictError("thread_exists", thread, "already exists with different parameters", remedy);
  }

  /** Starts the next turn. Throws `other_graph` if `expectedGraph` is set and is not the thread's graph. */
  sendInput(actor: Actor, id: string, body: z.output<typeof InputBody>, expectedGraph?: string) {
    return this.#update(actor, id, "input", async (access, userAction) => {
      const write = await planTurn(this.dependencies, access, userAction, body, expectedGraph);
      await assertValidInput(this.dependencies.registry, access.thread.graph, body.input);
      return { ...write, stream: toStreamWrite(body) };
    });
  }

  /** Adds a checkpoint as LangGraph's `updateState` does, and returns its config. No node runs. */
  async updateState(actor: Actor, id: string, body: z.output<typeof StateUpdateBody>) {
    let checkpointConfig: RunnableConfig = {};
    await this.#update(actor, id, "input", async (access, userAction) => {
      const { config, ...write } = await planStateUpdate(this.dependencies, access, userAction, body);
      checkpointConfig = config;
      return write;
    });
    return checkpointConfig;
  }

  /** Starts the next turn of the thread `body.id`, or starts that thread if it does not exist. */
  async startOrContinue(actor: Actor, body: StartInput & { id: string }, inputBody: z.output<typeof InputBody>) {
    await this.sendInput(actor, body.id, inputBody, body.graph).catch((error) => {
      if (error instanceof Problem && error.code === "not_found" && !inputBody.checkpointId && body.input != null)
        return this.start(actor, body);
      throw error;
    });
    return { id: body.id };
  }

  async resume(actor: Actor, id: string, body: z.output<typeof ResumeBody>) {
    const answerId = uuid();
    const thread = await this.#update(actor, id, "resume", async (access) => ({
      ...(await planResume(access, actor, body, answerId)),
      stream: toStreamWrite(body),
    }));
    // Format 1 did not store `hasSchema`.
    const { hasSchema = true } = thread.state.interrupts?.find(({ id }) => id === body.interruptId) ?? {};
    if (hasSchema) await waitForAnswerValidation(this.dependencies, thread.id, body.interruptId, answerId);
  }

  async cancel(actor: Actor, id: string, { reason }: z.output<typeof CancelBody>) {
    const thread = await this.#update(actor, id, "cancel", (access, action) => planCancel(access, action, reason));
    this.dependencies.runner.abort(thread.id);
  }

  /** Does nothing unless `runId` is the thread's open run. */
  async cancelRun(actor: Actor, id: string, runId: string) {
    const thread = await this.#update(actor, id, "cancel", (access, action) => planCancelRun(access, action, runId));
    if (thread.openRun?.runId === runId.toLowerCase()) this.dependencies.runner.abort(thread.id);
  }

  retry(actor: Actor, id: string, body: z.output<typeof RetryBody>) {
    return this.#update(actor, id, "retry", (access) => {
      requireConfigPermission(access, body);
      return { ...planRetry(access, actor, body), stream: toStreamWrite(body) };
    });
  }

  async fork(actor: Actor, id: string, body: z.output<typeof ForkBody>) {
    const access = await this.find(actor, id);
    requirePermission(access, "fork");
    requireConfigPermission(access, body);
    requireUnrestrictedKey(actor);
    const fork = await createFork(this.dependencies, actor, access, body);
    await this.dependencies.runner.submit(fork, { thread: fork.id }, true);
    return { id: fork.id };
  }

  /** Stores the write that `plan` returns, and plans again after a conflict. Returns the thread before the write. */
  async #update(actor: Actor, id: string, permission: ThreadPermission, plan: Planner) {
    const { clock, runner, defaultLimits } = this.dependencies;
    const startsRun = permission !== "cancel";
    for (;;) {
      const access = await this.find(actor, id);
      const { thread } = access;
      requirePermission(access, permission);
      if (startsRun && thread.graph !== PROPOSAL_GRAPH) requireUnrestrictedKey(actor);
      const planned = await plan(access, { user: actor.user, channel: actor.channel, at: clock.now() });
      if (!planned) return thread;
      const admission = startsRun ? createAdmission(defaultLimits, actor, thread.state.starter.id) : undefined;
      if (admission && planned.set?.state) planned.set.state.isLimited = true;
      const write = { ...planned, thread: thread.id, fence: thread.fence, admission };
      const reply = await runner.submit(thread, write, true);
      if (reply.refusal) throw createLimitError(reply.refusal);
      if (reply.verdict === "stored") return thread;
    }
  }
}
