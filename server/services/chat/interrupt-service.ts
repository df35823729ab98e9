import { Problem } from "../../../nodes/common/errors.js";
import { isPlainObject } from "../../../nodes/common/json.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import type { Actor } from "../../auth/identity.js";
import type { Registry } from "../../runner/registry.js";
import { BREAKPOINT } from "../../runner/thread-command.js";
import type { Db } from "../../store/db.js";
import {
  readServed,
  recordResume,
  recordResumeRun,
  recordServed,
  type ServedBy,
} from "../../store/served-interrupts.js";
import type { RequestService } from "../requests/request-service.js";
import type { ThreadAccess } from "../threads/access.js";
import type { ThreadService } from "../threads/thread-service.js";
import { ThreadViews } from "../threads/views.js";
import { computeInterruptId, listPendingRequests, toApprovalInterrupt } from "./approval-interrupt.js";
import { applyDecisions, parseDecisions } from "./decisions.js";

interface Dependencies {
  db: Db;
  registry: Registry;
  requests: RequestService;
  threads: ThreadService;
}

export interface Interrupt {
  id: string;
  value?: unknown;
}

/** A resume that was not applied, or only in part. `interrupts` are the current ones, and count as served. */
export class ResumeRefusal extends Problem {
  constructor(
    { code, status, detail, remedy }: Pick<Problem, "code" | "status" | "detail" | "remedy">,
    readonly interrupts: Interrupt[],
  ) {
    super(code, { status, detail, remedy, extra: { interrupts } });
  }
}

const MAX_WAIT_SECONDS = 3600;

const isKeyedById = (resume: unknown): resume is Record<string, unknown> =>
  isPlainObject(resume) &&
  Object.keys(resume).length > 0 &&
  Object.keys(resume).every((key) => /^[0-9a-f]{32}$/.test(key));

const hasProperty = (value: unknown, name: string) => isPlainObject(value) && name in value;

const toRecipient = ({ thread, user }: ThreadAccess) => ({ threadId: thread.id, userId: user.id });

const createBindingError = (detail: string) => ({
  code: "unknown_interrupt" as const,
  status: 409,
  detail: `${detail} Nothing was decided.`,
  remedy:
    "Review the current interrupt, and answer it by its id: `command: { resume: { [interrupt.id]: { decisions } } }`. " +
    "In a chat page, reload and decide again.",
});

/** Serves a thread's interrupts, and applies a resume only to the request versions that its user was served. */
export class InterruptService {
  readonly #views: ThreadViews;

  constructor(private readonly dependencies: Dependencies) {
    this.#views = new ThreadViews(dependencies);
  }

  /** Returns the graph's own interrupts, then one for all pending requests, which is recorded as served. */
  async serve(access: ThreadAccess, servedBy: ServedBy): Promise<{ own: Interrupt[]; approval: Interrupt[] }> {
    if (access.thread.status !== "waiting") return { own: [], approval: [] };
    const { own, pending } = await this.#loadPending(access);
    if (!pending.length) return { own, approval: [] };
    const interrupt = toApprovalInterrupt(pending);
    await recordServed(this.dependencies.db, toRecipient(access), interrupt.id, servedBy);
    return { own, approval: [interrupt] };
  }

  /** Returns the run that the user's last resume started, if that resume had this `digest`. */
  async findResumeRunId(access: ThreadAccess, digest: string) {
    const served = await readServed(this.dependencies.db, toRecipient(access), undefined);
    return served?.resumeDigest === digest ? (served.resumeRunId ?? undefined) : undefined;
  }

  recordResumeRun(access: ThreadAccess, runId: string) {
    return recordResumeRun(this.dependencies.db, toRecipient(access), runId);
  }

  /** `resume` is one answer, or answers by interrupt id. `checkpointId` is where the client believes the thread is. */
  async resume(
    actor: Actor,
    access: ThreadAccess,
    { resume, digest, checkpointId }: { resume: unknown; digest: string; checkpointId?: string },
  ) {
    const { db, requests, threads } = this.dependencies;
    const id = toPublicThreadId(access.thread.id);
    const refuse = (detail: string) => this.#createRefusal(actor, id, createBindingError(detail));
    const { own, pending } = await this.#loadPending(access);
    const approvalId = pending.length ? computeInterruptId(pending) : undefined;
    const currentIds = [...own.map((interrupt) => interrupt.id), ...(approvalId ? [approvalId] : [])];
    const [onlyId] = currentIds;
    const hasIds = isKeyedById(resume);

    if (onlyId === undefined) throw await refuse(`Thread ${id} has no pending interrupt.`);
    if (checkpointId && checkpointId !== access.thread.head) {
      throw await refuse(`Thread ${id} is not at checkpoint ${checkpointId}.`);
    }
    if (!hasIds && currentIds.length > 1)
      throw await refuse("The resume has no id, and several interrupts are pending.");
    const answers = new Map(hasIds ? Object.entries(resume) : [[onlyId, resume]]);
    const staleId = answers.keys().find((key) => !currentIds.includes(key));
    if (staleId) throw await refuse(`Interrupt ${staleId} is not pending: it was answered, or its requests changed.`);

    const boundTo = hasIds ? undefined : approvalId;
    const unboundDetail = "The resume has no interrupt id, and may have been meant for an earlier interrupt.";
    if (boundTo && !(await readServed(db, toRecipient(access), boundTo))?.isBound) throw await refuse(unboundDetail);
    if (!hasIds && !approvalId && (await this.#isStaleDecision(access, own[0], resume, digest))) {
      throw await refuse(unboundDetail);
    }
    const decisions =
      approvalId && answers.has(approvalId) ? parseDecisions(actor, pending, answers.get(approvalId)) : [];
    if (!(await recordResume(db, toRecipient(access), { digest, boundTo }))) throw await refuse(unboundDetail);

    try {
      for (const [index, { id: interruptId }] of own.filter((interrupt) => answers.has(interrupt.id)).entries()) {
        // A thread takes one answer in each run.
        if (index > 0) await threads.get(actor, id, MAX_WAIT_SECONDS);
        await threads.resume(actor, id, { interruptId, value: answers.get(interruptId) });
      }
      await applyDecisions(requests, actor, decisions);
    } catch (error) {
      const isClientError = error instanceof Problem && error.status < 500 && error.status !== 429;
      throw isClientError && decisions.length ? await this.#createRefusal(actor, id, error) : error;
    }
  }

  /** Whether decisions without an id were meant for an earlier approval, and not for the graph's own `interrupt`. */
  async #isStaleDecision(access: ThreadAccess, interrupt: Interrupt | undefined, resume: unknown, digest: string) {
    if (!hasProperty(resume, "decisions")) return false;
    const served = await readServed(this.dependencies.db, toRecipient(access), undefined);
    // LangChain's own middleware takes the same decisions for each of its interrupts.
    const isRetry = served?.resumeDigest === digest && !hasProperty(interrupt?.value, "actionRequests");
    return isRetry || Boolean(served?.interruptId);
  }

  async #createRefusal(actor: Actor, id: string, problem: ConstructorParameters<typeof ResumeRefusal>[0]) {
    const access = await this.dependencies.threads.find(actor, id);
    await recordResume(this.dependencies.db, toRecipient(access), {});
    const { own, approval } = await this.serve(access, "resume");
    return new ResumeRefusal(problem, [...own, ...approval]);
  }

  async #loadPending(access: ThreadAccess) {
    const view = await this.#views.loadThread(access, {});
    return { own: view.interrupts.filter(({ id }) => id !== BREAKPOINT), pending: listPendingRequests(view) };
  }
}
