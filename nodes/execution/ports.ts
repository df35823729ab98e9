// The interfaces through which the nodes use the service.

import type { RunnableConfig } from "@langchain/core/runnables";
import type { Problem } from "../common/errors.js";
import type { Policy } from "../domain/policy.js";
import type { ApprovalRequest, CallSite, ToolReference, UserAction } from "../domain/request.js";
import type { CallContext, Review, User } from "../domain/schemas.js";
import type { Secret } from "../domain/secrets.js";
import type { Transition } from "../domain/transition.js";
import type { Action } from "./action.js";

export type TransitionFunction = (request: ApprovalRequest) => Transition | Promise<Transition>;

/** The ledger of one thread. */
export interface Ledger {
  thread: {
    id: string;
    graph: string;
    tenant: string;
    subject?: string;
    turn: number;
    turnAt: number;
    forked?: boolean;
    mayRepeatCalls?: boolean;
    hasCallback?: boolean;
    forkCreator?: ApprovalRequest["forkCreator"];
    userTextDigests?: string[];
  };
  policy: Policy | undefined;
  /** Returns the database's time, in epoch milliseconds. */
  now(): number;
  /** Returns the time at which a database restore was last detected, or 0. */
  getRestoredAt(): number;
  /** Returns the user who started the thread, with their current roles. */
  loadRequester(): Promise<User>;
  /** Returns the user who cast `vote`, with their current roles, or undefined if the user no longer exists. */
  findVoter(vote: UserAction): Promise<User | undefined>;
  /** Returns the result of the `context` hook. */
  loadContext(): Promise<unknown>;
  /**
   * Saves the transition that `apply` returns. After a write conflict, `apply` is called again with the latest request.
   * With `retryOnOutage` the write is retried until the database is back, so `apply` must be idempotent.
   */
  update(
    request: ApprovalRequest,
    apply: TransitionFunction,
    options?: { retryOnOutage?: boolean },
  ): Promise<ApprovalRequest>;
  /** Awaits a provider call without counting it against the replica's `concurrency`. */
  runWithoutSlot<T>(providerCall: Promise<T>): Promise<T>;
  /** Logs the failure of a task that is not awaited, such as a response that arrives after its timeout. */
  runInBackground(task: Promise<unknown>): void;
}

/** Thrown by `Ledger.update` when a claim would exceed a budget. */
export class BudgetExceededError extends Error {}

export interface ResolvedAction {
  action: Action;
  tool?: ToolReference;
}

/** One use of an action by a node or a tool. */
export interface Call extends ResolvedAction {
  input: unknown;
  toolCallId?: string;
  /** The call is built from its task's whole state, so the task makes no other call of this action. */
  wholeTask?: boolean;
  /** For a question: the review that replaces every ruling of the policy except a denial. */
  review?: Review;
  context?: () => CallContext | undefined | Promise<CallContext | undefined>;
  config: RunnableConfig;
  /** Runs just before `execute`, and returns its config. With `mayPause`, an `interrupt()` there restarts the call. */
  prepareExecution?: (mayPause: boolean) => Promise<RunnableConfig>;
}

/** One run of a thread, under its lease. */
export interface Run {
  /** The ledger for stored requests. Its `update` commits to the database before it returns. */
  readonly ledger: Ledger;
  /** The ledger for requests that are not stored yet. Its `update` is in memory until the next checkpoint write. */
  readonly bufferedLedger: Ledger;
  isStored(request: ApprovalRequest): boolean;
  /** Returns the registered `action` or its test mock, or undefined if it must be registered and is not. */
  resolveAction(action: Action): ResolvedAction | undefined;
  /** Returns the request that an earlier run created for this call, once for each `attempt` of its task. */
  findReplayedRequest(site: CallSite, action: string, attempt: number): ApprovalRequest | undefined;
  /** Returns the run's requests of the current turn, oldest first. */
  listTurnRequests(): ApprovalRequest[];
  /** Returns the change requests that a new call of `action` may respond to, and their revisions. */
  loadChangeRequests(action: string): Promise<ApprovalRequest[]>;
  /** Whether an earlier run of this task executed `action` in a call that has not been replayed. */
  hasExecutedBefore(site: CallSite, action: string, attempt: number): boolean;
  /** Buffers a new request. It is stored when it has ended, or with the thread's pause. */
  addRequest(proposal: Transition, attempt: number): void;
  /** Returns the sensitive values of the thread's stored requests. */
  loadSecrets(): Promise<Secret[]>;
  /** Records that the gate is about to interrupt for `request`, inside these tasks and this node of the root graph. */
  registerInterrupt(request: ApprovalRequest, location: { tasks: string[]; node: string }): void;
  /** Keeps the run open until `call` has settled, even if a sibling task ends the graph first. */
  trackCall<T>(call: () => Promise<T>): Promise<T>;
  /** Fails the thread and throws `problem`. Throwing alone is not enough, as agents catch tool errors. */
  fail(problem: Problem): never;
  /** Whether new input is replacing this turn. No new call is executed then. */
  readonly superseded: boolean;
}
