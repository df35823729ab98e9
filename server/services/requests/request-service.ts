import type { Logger } from "pino";
import type { z } from "zod";
import { Problem } from "../../../nodes/common/errors.js";
import { isPlainObject } from "../../../nodes/common/json.js";
import { withTimeout } from "../../../nodes/common/timeout.js";
import {
  applyDecision,
  assertCurrentVersion,
  createAlreadyDecidedError,
  expireIfDue,
  terminateRequest,
  voidVotes,
} from "../../../nodes/domain/approval.js";
import { applySettlement, cancelRetry } from "../../../nodes/domain/outcome.js";
import { actsForRequester, validateVotes } from "../../../nodes/domain/quorum.js";
import {
  type ApprovalRequest,
  hasEnded,
  isAwaitingRetry,
  isUnclaimed,
  type UserAction,
} from "../../../nodes/domain/request.js";
import type { User } from "../../../nodes/domain/schemas.js";
import { addConditions, type Transition, toTransition } from "../../../nodes/domain/transition.js";
import { applyWithdrawal } from "../../../nodes/domain/withdrawal.js";
import { applyEditToInput, reviseRequest } from "../../../nodes/execution/evaluation.js";
import type { Ledger } from "../../../nodes/execution/ports.js";
import { applyResponse, assertDecidable } from "../../../nodes/execution/question.js";
import type { Actor, Identity } from "../../auth/identity.js";
import {
  createForbiddenError,
  createNotFoundError,
  getRequestCapabilities,
  getRequestPermissions,
  getVisibilityScope,
  hasRole,
  maySee,
} from "../../auth/permissions.js";
import { toLoggableError } from "../../common/logger.js";
import type { CommentBody } from "../../common/schemas/comments.js";
import type { CancelBody } from "../../common/schemas/common.js";
import type {
  DecisionBody,
  EditBody,
  ExportQuery,
  ReassignBody,
  RequestQuery,
  RequestView,
  ResolutionBody,
  ResponseBody,
} from "../../common/schemas/requests.js";
import type { Registry } from "../../runner/registry.js";
import type { Runner } from "../../runner/runner.js";
import { loadThreadSecrets } from "../../runner/secrets.js";
import type { Clock } from "../../store/clock.js";
import type { Db } from "../../store/db.js";
import { readRequestTotals } from "../../store/overview.js";
import { isRequestOpen } from "../../store/proposals.js";
import { readEvents, readRequest, readVersions } from "../../store/requests.js";
import type { ThreadWatcher } from "../../store/thread-watcher.js";
import type { Thread } from "../../store/types.js";
import { exportRequests } from "../history/export.js";
import { findRequests } from "../history/find-requests.js";
import type { RequestIndexer } from "../history/indexer.js";
import { buildOverview } from "../history/overview.js";
import { addComment, listComments } from "./comments.js";
import { waitForLocalRequest } from "./local-run.js";
import { listCandidates, reassignGroup } from "./reassignment.js";
import { loadRedactor, loadRequestView, toEventView, toInboxRow, toRequestView, toVersionView } from "./views.js";

const EXPORT_PAGE_SIZE = 200;
const VOTER_LOOKUP_TIMEOUT_MS = 2000;

interface Dependencies {
  db: Db;
  clock: Clock;
  logger: Logger;
  runner: Pick<Runner, "waitForRun">;
  watcher: ThreadWatcher;
  registry: Registry;
  indexer: RequestIndexer;
  createLedger(thread: Thread): Ledger;
  /** The `identity` option. Undefined with the built-in accounts and API keys. */
  customIdentity: Identity | undefined;
}

type Permission = keyof RequestView["can"];
type UserTransition = (
  request: ApprovalRequest,
  userAction: UserAction,
  ledger: Ledger,
) => Transition | Promise<Transition>;

function requirePermission(user: User, request: ApprovalRequest, permission: Permission) {
  if (getRequestPermissions(user, request)[permission]) return;
  const { id } = request;
  if (permission === "cancel") throw createForbiddenError(`Only its requester or an admin may cancel request ${id}.`);
  if (permission === "reassign") throw createForbiddenError(`Only an admin may reassign request ${id}.`);
  if (hasRole(user, "agent")) {
    throw createForbiddenError(`User ${user.id} has the role agent, which may never ${permission} a request.`);
  }
  throw createForbiddenError(
    actsForRequester(user, request)
      ? `User ${user.id} may not ${permission} their own request ${id}.`
      : `User ${user.id} is not an approver of request ${id}.`,
  );
}

/** The use cases of approval requests. Every channel (HTTP, inspector, email, in-process) decides through `decide`. */
export class RequestService {
  constructor(private readonly dependencies: Dependencies) {}

  /** Returns the unredacted request and its thread. Throws `not_found` unless `user` may see the request. */
  async find({ user }: Pick<Actor, "user">, id: string) {
    const stored = await readRequest(this.dependencies.db, id);
    if (stored && maySee(user, stored.request)) return stored;
    throw createNotFoundError("request");
  }

  /** Like `find`, after waiting for up to `waitSeconds` until `request` has ended. */
  async waitForEnd(actor: Actor, { id, threadId }: ApprovalRequest, waitSeconds: number, signal?: AbortSignal) {
    const { db, runner, watcher } = this.dependencies;
    for await (const hasChanged of watcher.watch(threadId, { timeoutMs: waitSeconds * 1000, signal })) {
      if (!hasChanged) continue;
      const local = await waitForLocalRequest(runner, threadId);
      if (local?.request.id === id && hasEnded(local.request) && maySee(actor.user, local.request)) return local;
      if (!(await isRequestOpen(db, id))) break;
    }
    return this.find(actor, id);
  }

  /** Long-polls for up to `waitSeconds`, until the request has ended. */
  async get(actor: Actor, id: string, waitSeconds = 0, signal?: AbortSignal) {
    let { request } = await this.find(actor, id);
    if (waitSeconds && !hasEnded(request)) ({ request } = await this.waitForEnd(actor, request, waitSeconds, signal));
    return loadRequestView(this.dependencies, actor.user, await this.refreshVotes(request));
  }

  async list({ user }: Actor, query: z.output<typeof RequestQuery>) {
    const { items, cursor } = await findRequests(this.dependencies, user, query);
    const views = await Promise.all(
      items.map(async ({ request, secrets }) => toRequestView(user, await this.refreshVotes(request), secrets)),
    );
    return { items: views, cursor };
  }

  async listInbox(actor: Actor, query: z.output<typeof RequestQuery>) {
    const { items, cursor } = await this.list(actor, query);
    return { items: items.map(toInboxRow), cursor };
  }

  /** Streams every request that `list` would return, as CSV. */
  exportCsv(actor: Actor, query: z.output<typeof ExportQuery>) {
    return exportRequests((cursor) => this.list(actor, { ...query, cursor, limit: EXPORT_PAGE_SIZE }));
  }

  async listVersions(actor: Actor, id: string) {
    const { request } = await this.find(actor, id);
    const versions = await readVersions(this.dependencies.db, request.id);
    const redactor = await loadRedactor(this.dependencies, actor.user, request);
    return { items: versions.map(({ version, digest }) => toVersionView(redactor, version, digest)) };
  }

  async listEvents(actor: Actor, id: string) {
    const { request } = await this.find(actor, id);
    const events = await readEvents(this.dependencies.db, request.id);
    const redactor = await loadRedactor(this.dependencies, actor.user, request);
    return { items: events.map((event) => toEventView(actor.user, request, event, redactor)) };
  }

  async listComments(actor: Actor, id: string) {
    return listComments(this.dependencies, actor.user, (await this.find(actor, id)).request);
  }

  async addComment(actor: Actor, id: string, { text }: z.output<typeof CommentBody>) {
    const { request, thread } = await this.find(actor, id);
    return addComment(this.dependencies, this.dependencies.createLedger(thread), actor, request, text);
  }

  async listCandidates(actor: Actor, id: string, searchText?: string) {
    const { user, channel } = actor;
    const { request } = await this.find(actor, id);
    requirePermission(user, request, "reassign");
    return listCandidates(this.dependencies, request, { user, channel, at: this.dependencies.clock.now() }, searchText);
  }

  async describeAction(actor: Actor, id: string) {
    const { request } = await this.find(actor, id);
    const { name, definition, jsonSchema } = this.dependencies.registry.getRequestAction(request);
    return {
      name,
      description: definition.description,
      schema: jsonSchema,
      sensitive: [...(definition.sensitive ?? [])],
    };
  }

  /** Returns the untrusted HTML of the message that a version displays. */
  async getMessageHtml(actor: Actor, id: string, versionNumber: number) {
    const { items } = await this.listVersions(actor, id);
    const view = items.find(({ version }) => version === versionNumber)?.display?.view;
    if (isPlainObject(view) && typeof view.html === "string") return view.html;
    throw createNotFoundError("message");
  }

  async getOverview({ user }: Actor, days: number) {
    await this.dependencies.indexer.flush();
    return buildOverview(await readRequestTotals(this.dependencies.db, getVisibilityScope(user), days));
  }

  decide(actor: Actor, id: string, decision: z.output<typeof DecisionBody>) {
    return this.#update(actor, id, "decide", (request, userAction) => {
      assertDecidable(request, decision);
      return applyDecision(request, decision, userAction);
    });
  }

  respond(actor: Actor, id: string, response: z.output<typeof ResponseBody>) {
    return this.#update(actor, id, "decide", (request, userAction) => applyResponse(request, response, userAction));
  }

  withdrawVote(actor: Actor, id: string, expected: { version: number }) {
    return this.#update(actor, id, "decide", (request, userAction) => applyWithdrawal(request, expected, userAction));
  }

  edit(actor: Actor, id: string, { version, args, undefinedPaths, note }: z.output<typeof EditBody>) {
    return this.#update(actor, id, "edit", async (request, { user }, ledger) => {
      if (!isUnclaimed(request)) throw createAlreadyDecidedError(request);
      assertCurrentVersion(request, { version });
      const action = this.dependencies.registry.getRequestAction(request);
      const input = applyEditToInput(action, request.current, action.toJsonArgs(args, undefinedPaths));
      const next = await reviseRequest(ledger, action, request, { cause: "edit", input, editedBy: user.id, note });
      if (next.request.status === "denied") {
        throw new Problem("denied_by_policy", {
          status: 403,
          detail: `The policy denies the edited arguments of request ${id}: ${next.request.content.reason}`,
          remedy: "The request is unchanged. Submit different arguments, or deny it.",
        });
      }
      // An edit resets the deadline, so it must be written before the previous deadline.
      return addConditions(next, { until: request.executeBy ?? request.current.expiresAt });
    });
  }

  settle(actor: Actor, id: string, settlement: z.output<typeof ResolutionBody>) {
    return this.#update(actor, id, "settle", (request, userAction) => applySettlement(request, settlement, userAction));
  }

  cancel(actor: Actor, id: string, body: z.output<typeof CancelBody>) {
    return this.#update(actor, id, "cancel", (request, userAction) => {
      if (request.status === "cancelled") return toTransition(request);
      const reason = body.reason?.trim() || `It was cancelled by ${actor.user.id}.`;
      if (isAwaitingRetry(request)) return cancelRetry(request, reason, userAction);
      if (!isUnclaimed(request)) throw createAlreadyDecidedError(request);
      return terminateRequest(request, "cancelled", reason, userAction);
    });
  }

  reassign(actor: Actor, id: string, body: z.output<typeof ReassignBody>) {
    return this.#update(actor, id, "reassign", (request, userAction, ledger) => {
      if (!getRequestCapabilities(actor.user, request).reassign) throw createAlreadyDecidedError(request);
      return reassignGroup(this.dependencies, ledger, request, userAction, body);
    });
  }

  /**
   * Voids the invalid votes of a pending request, and returns the stored request.
   * A failure leaves the votes unchanged: the recheck validates them again before execution.
   */
  async refreshVotes(request: ApprovalRequest): Promise<ApprovalRequest> {
    if (request.status !== "pending" || !request.votes.length) return request;
    const { db, logger, createLedger } = this.dependencies;
    try {
      const stored = await readRequest(db, request.id);
      if (!stored) return request;
      const ledger = createLedger(stored.thread);
      return await ledger.update(stored.request, async (latest) => {
        if (latest.status !== "pending") return toTransition(latest);
        const voters = await withTimeout(VOTER_LOOKUP_TIMEOUT_MS, () =>
          Promise.all(latest.votes.map((vote) => ledger.findVoter(vote))),
        );
        const { voided } = validateVotes(latest, voters);
        return voided.length ? voidVotes(latest, voided, ledger.now()) : toTransition(latest);
      });
    } catch (error) {
      logger.warn({ requestId: request.id, error: toLoggableError(error) }, "Failed to validate a request's votes");
      return request;
    }
  }

  /** Applies and stores `transition`. After a write conflict, `permission` is checked again on the reloaded request. */
  async #update(actor: Actor, id: string, permission: Permission, transition: UserTransition) {
    const { user, channel } = actor;
    const { request, thread } = await this.find(actor, id);
    const ledger = this.dependencies.createLedger(thread);
    let hasExpired = false;
    const stored = await ledger.update(await this.refreshVotes(request), (latest) => {
      requirePermission(user, latest, permission);
      const now = ledger.now();
      const afterExpiry = expireIfDue(latest, now);
      hasExpired = afterExpiry.request !== latest;
      return hasExpired ? afterExpiry : transition(latest, { user, channel, at: now }, ledger);
    });
    if (hasExpired) throw createAlreadyDecidedError(stored);
    return toRequestView(user, stored, await loadThreadSecrets(this.dependencies, thread, [stored]));
  }
}
