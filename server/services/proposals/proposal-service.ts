import type { z } from "zod";
import { type Proposal as Call, PROPOSAL_GRAPH, type Refusal } from "../../../graphs/proposal.js";
import { Problem } from "../../../nodes/common/errors.js";
import { cloneJson, computeDigest, LIMITS, toPlainJson } from "../../../nodes/common/json.js";
import { refuseUndefinedEntries } from "../../../nodes/common/undefined-arguments.js";
import { listUndefinedPaths } from "../../../nodes/common/undefined-paths.js";
import { getTenant, hasEnded } from "../../../nodes/domain/request.js";
import type { Secret } from "../../../nodes/domain/secrets.js";
import { toPlainArgs } from "../../../nodes/execution/action.js";
import type { Actor } from "../../auth/identity.js";
import { createForbiddenError, createNotFoundError, mayStart } from "../../auth/permissions.js";
import type { OpenAction, Proposal } from "../../common/schemas/proposals.js";
import { type Registry, requirement } from "../../runner/registry.js";
import type { Runner } from "../../runner/runner.js";
import { loadThreadSecrets } from "../../runner/secrets.js";
import { createLimitError, type ProposalAdmission } from "../../store/caller-limits.js";
import type { Clock } from "../../store/clock.js";
import type { Db } from "../../store/db.js";
import {
  deleteExpiredProposals,
  findProposalByKey,
  type ProposalStage,
  readProposal,
  type StoredProposal,
} from "../../store/proposals.js";
import type { ThreadWatcher } from "../../store/thread-watcher.js";
import { type DefaultLimits, getCallerLimits } from "../caller-limits.js";
import { waitForLocalRequest } from "../requests/local-run.js";
import type { RequestService } from "../requests/request-service.js";
import { toRequestView } from "../requests/views.js";
import { buildThread } from "../threads/new-thread.js";
import type { ThreadService } from "../threads/thread-service.js";
import { toAnswer } from "./answer.js";
import { assertAllowedCallback } from "./callbacks.js";

const REQUEST_CREATION_TIMEOUT_MS = 60_000;

interface Dependencies {
  db: Db;
  clock: Clock;
  runner: Runner;
  watcher: ThreadWatcher;
  registry: Registry;
  requests: RequestService;
  threads: ThreadService;
  defaultLimits: DefaultLimits;
  callbackOrigins: string[];
}

type ProposalBody = z.output<typeof Proposal>;
export type ProposalState = StoredProposal & { secrets: Secret[] };

/** A proposal is a call from an external agent. Each runs as its own thread, through prepare, gate and execute. */
export class ProposalService {
  constructor(private readonly dependencies: Dependencies) {}

  listActions({ user, limits }: Actor): OpenAction[] {
    const { registry } = this.dependencies;
    const names = mayStart(user) ? [...registry.open].filter((name) => limits?.actions?.includes(name) ?? true) : [];
    return names.map((name) => {
      const { definition, jsonSchema: schema } = registry.getAction(name);
      const { description, tier } = definition;
      return { name, description, tier: typeof tier === "string" ? tier : undefined, schema };
    });
  }

  /**
   * Starts a thread for the call. If the caller has already used the idempotency `key`, returns that key's thread
   * with `joined: true`, unless its id is `replacing`.
   */
  async propose(actor: Actor, body: ProposalBody, { key, replacing }: { key?: string; replacing?: string } = {}) {
    const { db, runner, defaultLimits } = this.dependencies;
    const { user } = actor;
    if (!mayStart(user))
      throw createForbiddenError(`User ${user.id} needs the role agent or requester to propose a call.`);
    const { action, subject, callback } = body;
    const context = body.context && (toPlainJson(body.context, "context", LIMITS.args) as ProposalBody["context"]);
    const call = { action, args: toPlainArgs(body.args), context };
    const keyDigest = key && computeDigest(key);
    const payload = key && computeDigest([key, call, subject, callback]);
    try {
      await this.#validate(actor, call, body);
    } catch (error) {
      // An earlier submission may have been valid and executed. An error would imply that nothing ran.
      const earlier =
        payload && (await findProposalByKey(db, { tenant: getTenant(user), caller: user.id, key: keyDigest, payload }));
      if (!earlier || earlier.thread.id === replacing) throw error;
      return { threadId: earlier.thread.id, joined: true, earlier };
    }
    const input = { call };
    const thread = await buildThread(this.dependencies, actor, { graph: PROPOSAL_GRAPH, input, subject });
    thread.requirements.push(requirement.action(action));
    if (callback) thread.state.hasCallback = true;
    const createThread = (id: string, proposal?: ProposalAdmission) =>
      runner.submit(thread, { thread: id, create: { ...thread, id }, proposal }, true, { input });
    const { refusal, known } = await createThread(thread.id, {
      ...getCallerLimits(defaultLimits, actor),
      key: keyDigest,
      payload,
      replacing,
      callback: callback && new URL(callback).href,
    });
    if (refusal) throw createLimitError(refusal);
    if (!known) return { threadId: thread.id, joined: false, earlier: undefined };
    if (known.payload !== payload) {
      const detail = "The Idempotency-Key was already used with a different payload.";
      throw new Problem("idempotency_mismatch", { status: 422, detail, remedy: "Use a new key for a new call." });
    }
    const earlier = await readProposal(db, known.threadId);
    // Format 1 stored the key first, and may have crashed before creating its thread.
    if (!earlier) await createThread(known.threadId);
    return { threadId: known.threadId, joined: true, earlier };
  }

  /** Proposes the call, waits for its request to be created, then long-polls for up to `waitSeconds` until it ends. */
  async createRequest(actor: Actor, body: ProposalBody, key?: string, waitSeconds = 0, signal?: AbortSignal) {
    const { threadId, joined } = await this.propose(actor, body, { key });
    let proposal = await this.waitForStage(threadId, "made", joined ? 0 : REQUEST_CREATION_TIMEOUT_MS, signal);
    if (proposal.request && waitSeconds && !hasEnded(proposal.request)) {
      proposal = await this.waitForStage(threadId, "ended", waitSeconds * 1000, signal);
    }
    if (proposal.request) return toRequestView(actor.user, proposal.request, proposal.secrets);
    throw new Problem(joined ? "in_progress" : "not_ready", {
      status: joined ? 409 : 503,
      detail: `The proposal is stored as thread ${threadId}, but its request has not been created yet.`,
      remedy: key ? "Retry with the same Idempotency-Key." : `Do not retry: read thread ${threadId}.`,
      extra: { threadId, retryAfter: key && 1 },
    });
  }

  /** Returns the proposal when it reaches `stage` or `timeoutMs` elapses. Throws if it stopped without a request. */
  async waitForStage(
    threadId: string,
    stage: ProposalStage,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<ProposalState> {
    const { db, runner, watcher } = this.dependencies;
    let proposal: StoredProposal | undefined;
    for await (const hasChanged of watcher.watch(threadId, { timeoutMs, signal })) {
      if (!hasChanged) continue;
      const local = timeoutMs ? await waitForLocalRequest(runner, threadId) : undefined;
      if (!local) proposal = await readProposal(db, threadId, stage);
      else if (stage !== "ended" || hasEnded(local.request)) proposal = local;
      if (proposal) break;
    }
    proposal ??= await readProposal(db, threadId);
    if (!proposal) throw createNotFoundError("call");
    const { request, thread } = proposal;
    if (!request && thread.status !== "running") throw await this.#loadError(threadId);
    return { ...proposal, secrets: request ? await loadThreadSecrets(this.dependencies, thread, [request]) : [] };
  }

  /** Returns the tool result for the requester. Long-polls for up to `waitSeconds`, until the request has ended. */
  async getAnswer(actor: Actor, requestId: string, waitSeconds = 0, signal?: AbortSignal) {
    const { requests } = this.dependencies;
    let { request, thread } = await requests.find(actor, requestId);
    if (request.requester !== actor.user.id) {
      const detail = `Only its requester may read the answer of request ${request.id}.`;
      throw createForbiddenError(detail, "Use GET /v1/requests/:id instead.");
    }
    if (waitSeconds && !hasEnded(request)) {
      ({ request, thread } = await requests.waitForEnd(actor, request, waitSeconds, signal));
    }
    return toAnswer(request, await loadThreadSecrets(this.dependencies, thread, [request]));
  }

  deleteExpired() {
    return deleteExpiredProposals(this.dependencies.db);
  }

  /** Rejects an invalid or forbidden call before it is stored or counted against the rate limit. */
  async #validate(actor: Actor, { action, args }: Call, body: ProposalBody) {
    const { registry, callbackOrigins } = this.dependencies;
    const formatRemedy = () => {
      const names = this.listActions(actor).map(({ name }) => name);
      return `Use one of: ${names.join(", ") || "(none is available to the caller)"}.`;
    };
    if (!registry.open.has(action)) {
      const detail = `There is no open action named ${JSON.stringify(action)}.`;
      throw new Problem("unknown_action", { status: 400, detail, remedy: formatRemedy() });
    }
    if (actor.limits?.actions?.includes(action) === false) {
      throw createForbiddenError(`You may not propose ${action}.`, formatRemedy());
    }
    if (body.callback) assertAllowedCallback(callbackOrigins, body.callback);
    const definition = registry.getAction(action);
    refuseUndefinedEntries(definition.jsonSchema, [...(body.undefinedPaths ?? []), ...listUndefinedPaths(body.args)]);
    await definition.parse(cloneJson(args));
  }

  /** Returns the error that stopped a proposal's thread before it created a request. */
  async #loadError(threadId: string): Promise<Problem> {
    const { values, error } = await this.dependencies.threads.get(undefined, threadId);
    const { refusal } = (values ?? {}) as { refusal?: Refusal };
    if (refusal) return new Problem(refusal.code, refusal);
    const details = { remedy: `Read thread ${threadId} for details.`, extra: { threadId } };
    if (error)
      return new Problem(error.code, { ...details, detail: error.message ?? `Proposal thread ${threadId} failed.` });
    return new Problem("thread_cancelled", {
      ...details,
      status: 409,
      detail: `Proposal thread ${threadId} was cancelled.`,
    });
  }
}
