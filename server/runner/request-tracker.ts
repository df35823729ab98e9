import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { type ApprovalRequest, type CallSite, hasEnded, isRunnable, isUnclaimed } from "../../nodes/domain/request.js";
import { chainTransitions, type Transition } from "../../nodes/domain/transition.js";

interface Entry {
  request: ApprovalRequest;
  /** The transitions of a new request, until they are stored. */
  buffered?: Transition;
  /** Whether this run created the request. */
  isNew?: boolean;
  /** The task attempt that last reached the request's call. Undefined until the run reaches it. */
  attempt?: number;
  /** Set if the gate interrupted for the request. */
  pauseLocation?: { tasks: string[]; node: string };
}

function createSwallowedPauseError(action: string, cause?: unknown) {
  const behavior = cause ? `threw instead (${getErrorMessage(cause)})` : "continued";
  return new Problem("pause_swallowed", {
    detail: `The gate paused for ${action}, but its step ${behavior}, so the call did not run.`,
    remedy: "In any try/catch around it, rethrow the error when isGraphBubbleUp(error). Then retry the thread.",
    cause,
  });
}

const createUnstableCallError = (action: string) =>
  new Problem("unstable_call", {
    detail: `The step that calls ${action} makes a different call when it is replayed, so the call did not run.`,
    remedy: "Build its arguments in an earlier node, and compile the graphs around it without checkpointer: false.",
  });

/** Tracks one run's requests: the call that each belongs to, which the run pauses on, and which it has abandoned. */
export class RequestTracker {
  readonly #entries = new Map<string, Entry>();
  readonly #entriesByTask = new Map<string, Entry[]>();
  readonly #pausedActionByTask = new Map<string, string>();
  readonly #interruptedTasks = new Set<string>();
  readonly #finishedTasks = new Set<string>();

  constructor(storedRequests: ApprovalRequest[]) {
    for (const request of storedRequests) this.#addEntry({ request });
  }

  #addEntry(entry: Entry) {
    this.#entries.set(entry.request.id, entry);
    this.#entriesByTask.getOrInsert(entry.request.callSite.task, []).push(entry);
  }

  #getEntry(request: ApprovalRequest) {
    return this.#entries.get(request.id) as Entry;
  }

  #listRequests(predicate: (entry: Entry) => unknown) {
    return [...this.#entries.values()].filter(predicate).map(({ request }) => request);
  }

  #listTaskEntries(site: CallSite, action: string) {
    const entries = this.#entriesByTask.get(site.task) ?? [];
    return entries.filter(({ request }) => request.action === action && !request.abandoned);
  }

  findReplayedRequest(site: CallSite, action: string, attempt: number): ApprovalRequest | undefined {
    const entries = this.#listTaskEntries(site, action);
    const unmatched = entries.filter((entry) => entry.attempt !== attempt);
    const hasSameArgs = ({ request }: Entry) => request.callSite.key === site.key;
    const isSameCall = (entry: Entry) => hasSameArgs(entry) && entry.request.callSite.toolCallId === site.toolCallId;
    const isPausedOrSucceeded = (entry: Entry) => entry.pauseLocation || entry.request.outcome === "succeeded";
    const match =
      unmatched.find(isSameCall) ??
      // Retry middleware repeats a call after its pause, or after it has been executed.
      entries.find((entry) => site.toolCallId && isPausedOrSucceeded(entry) && isSameCall(entry)) ??
      unmatched.find(hasSameArgs) ??
      unmatched.find(({ request }) => site.wholeTask && request.callSite.wholeTask);
    if (match) match.attempt = attempt;
    return match?.request;
  }

  hasExecutedBefore(site: CallSite, action: string, attempt: number): boolean {
    const mayHaveEffect = ({ outcome }: ApprovalRequest) => outcome !== null && outcome !== "failed";
    return this.#listTaskEntries(site, action).some(
      (entry) => entry.attempt !== attempt && mayHaveEffect(entry.request),
    );
  }

  addRequest(proposal: Transition, attempt: number) {
    this.#addEntry({ request: proposal.request, buffered: proposal, isNew: true, attempt });
  }

  replaceRequest(request: ApprovalRequest) {
    this.#getEntry(request).request = request;
    return request;
  }

  bufferTransition(transition: Transition) {
    const entry = this.#getEntry(transition.request);
    if (!entry.buffered) throw new Error(`Request ${entry.request.id} is stored, and cannot be updated in memory.`);
    entry.buffered = chainTransitions(entry.buffered, transition);
    return this.replaceRequest(transition.request);
  }

  /** Removes and returns the buffered transitions of requests that have ended and, with `isPausing`, of paused ones. */
  takeBufferedTransitions(isPausing: boolean): Transition[] {
    return [...this.#entries.values()].flatMap((entry) => {
      const { buffered, request, pauseLocation } = entry;
      if (!buffered || !(hasEnded(request) || (isPausing && pauseLocation))) return [];
      entry.buffered = undefined;
      return buffered;
    });
  }

  isStored(request: ApprovalRequest) {
    return !this.#getEntry(request).buffered;
  }

  registerInterrupt(request: ApprovalRequest, location: { tasks: string[]; node: string }) {
    this.#getEntry(request).pauseLocation = location;
    for (const task of location.tasks) this.#pausedActionByTask.set(task, request.action);
  }

  get requests() {
    return this.#listRequests(() => true);
  }

  get storedRequests() {
    return this.#listRequests(({ buffered }) => !buffered);
  }

  get pausedCalls() {
    return [...this.#entries.values()].flatMap(({ request, pauseLocation }) =>
      pauseLocation ? [{ request, node: pauseLocation.node }] : [],
    );
  }

  /** Whether a request from an earlier run is still open, and so may have been changed concurrently. */
  get hasInheritedOpenRequest() {
    return this.#entries.values().some(({ request, isNew }) => !isNew && !hasEnded(request));
  }

  markTaskInterrupted(rootTask: string, requestIds: string[]) {
    // Inside a graph compiled with `checkpointer: true`, a call's location lacks the tasks around that graph.
    const innerTasks = requestIds.flatMap((id) => this.#entries.get(id)?.pauseLocation?.tasks ?? []);
    for (const task of [rootTask, ...innerTasks]) this.#interruptedTasks.add(task);
  }

  /** Returns an error if a gate inside `task` had paused, as the task then caught the interrupt. */
  markTaskFinished(task: string): Problem | undefined {
    this.#finishedTasks.add(task);
    const action = this.#pausedActionByTask.get(task);
    return action === undefined ? undefined : createSwallowedPauseError(action);
  }

  /** Whether a task that has paused on one call may still reach another, which would be executed or else cancelled. */
  get expectsStraggler() {
    return this.#listUnreachedRequests().some(
      (request) =>
        !this.#finishedTasks.has(request.callSite.task) && (isRunnable(request) || this.#findSuccessor(request)),
    );
  }

  #listUnreachedRequests() {
    return this.#listRequests(({ request, attempt }) => attempt === undefined && isUnclaimed(request));
  }

  /** Returns the new request that a replay created instead of an unreached one. */
  #findSuccessor({ action, callSite: site }: ApprovalRequest) {
    return this.#listRequests(
      ({ request, isNew }) => isNew && request.action === action && request.callSite.checkpointId === site.checkpointId,
    )[0];
  }

  /** Returns the error that fails the run, if any. `graphError` is what the graph threw. */
  findRunError(graphError: unknown): unknown {
    const [swallowed] = this.#listRequests(
      ({ pauseLocation }) => pauseLocation && !pauseLocation.tasks.some((task) => this.#interruptedTasks.has(task)),
    );
    if (swallowed) return createSwallowedPauseError(swallowed.action, graphError);
    if (graphError) return graphError;
    // Each further replay would create the request again, endlessly if it needs no review.
    const unstable = this.#listUnreachedRequests().find((request) => {
      const successor = this.#findSuccessor(request);
      return (
        successor && (successor.callSite.key === request.callSite.key || (!request.reviewed && isRunnable(successor)))
      );
    });
    return unstable && createUnstableCallError(unstable.action);
  }

  /** Returns the stored requests that no replay will reach. `head` is undefined if the thread has ended. */
  listAbandonedRequests(head: string | undefined): ApprovalRequest[] {
    if (!head) return this.#listRequests(({ request, buffered }) => !buffered && isUnclaimed(request));
    return this.#listUnreachedRequests().filter(
      (request) =>
        request.callSite.checkpointId !== head ||
        this.#finishedTasks.has(request.callSite.task) ||
        this.#findSuccessor(request),
    );
  }
}
