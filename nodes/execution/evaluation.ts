import { getErrorMessage, InvalidArguments, Problem } from "../common/errors.js";
import {
  cloneJson,
  isJsonEqual,
  isPlainObject,
  type Json,
  type JsonObject,
  LIMITS,
  toPlainJson,
} from "../common/json.js";
import { listPresentPaths } from "../common/redaction/paths.js";
import { withTimeout } from "../common/timeout.js";
import { isInAddedField, refuseUndefinedEntries } from "../common/undefined-arguments.js";
import { listUndefinedPaths } from "../common/undefined-paths.js";
import { addVersion } from "../domain/approval.js";
import type { Display } from "../domain/display.js";
import { DEFAULT_REVIEW, evaluatePolicy } from "../domain/policy.js";
import type { ApprovalRequest, Version } from "../domain/request.js";
import { type Review, type Ruling, Tier } from "../domain/schemas.js";
import { addsSecret } from "../domain/secrets.js";
import { toPublicThreadId } from "../domain/thread-id.js";
import type { Action, CallInfo } from "./action.js";
import { toPlainArgs } from "./action.js";
import type { Ledger } from "./ports.js";

/** The minimum timeout of the read-only functions and the policy, so that a short `timeout` limits only `execute`. */
const MIN_READ_TIMEOUT_MS = 30_000;

/** The part of `Ledger` that an evaluation uses. */
export type EvaluationContext = Pick<
  Ledger,
  "thread" | "policy" | "now" | "loadRequester" | "loadContext" | "runWithoutSlot"
>;

export async function loadCallInfo(ledger: EvaluationContext, requestId: string): Promise<Omit<CallInfo, "signal">> {
  const [requester, context] = await Promise.all([ledger.loadRequester(), ledger.loadContext()]);
  return { requestId, threadId: toPublicThreadId(ledger.thread.id), requester, context };
}

/** Runs an action's read-only functions and the policy for one request, each with a timeout. */
export class ActionEvaluator {
  #info: ReturnType<typeof loadCallInfo> | undefined;

  constructor(
    private readonly ledger: EvaluationContext,
    private readonly action: Action,
    private readonly requestId: string,
  ) {}

  async runStep<T>(step: string, operation: (getInfo: () => CallInfo) => T | Promise<T>): Promise<T> {
    const { action } = this;
    this.#info ??= loadCallInfo(this.ledger, this.requestId);
    const callInfo = await this.#info;
    const controller = new AbortController();
    const getInfo = () => ({ signal: controller.signal, ...callInfo });
    try {
      return await withTimeout(Math.max(action.timeoutMs, MIN_READ_TIMEOUT_MS), () => operation(getInfo), controller);
    } catch (cause) {
      if (cause instanceof InvalidArguments && step !== "policy") throw cause;
      // The error message can quote a sensitive value, and this error is returned to the thread.
      const isQuotable =
        !action.definition.sensitive?.length || (cause instanceof Problem && cause.code === "policy_failed");
      const message = isQuotable ? getErrorMessage(cause) : "its error is withheld, as the action has sensitive fields";
      throw new Problem(step === "policy" ? "policy_failed" : "prepare_failed", {
        detail: `The ${step} failed for ${action.name}: ${message.replace(/\.$/, "")}.`,
        remedy: step === "policy" ? "Nothing ran. Fix the policy, then retry the thread." : "Nothing ran.",
        cause,
      });
    }
  }

  async resolveArgs(input: JsonObject): Promise<JsonObject> {
    const { resolve } = this.action.definition;
    const parsed = await this.runStep("schema", () => this.action.parse(cloneJson(input)));
    const resolved = resolve
      ? await this.ledger.runWithoutSlot(this.runStep("resolve", (getInfo) => resolve(parsed, getInfo())))
      : parsed;
    const args = toPlainArgs(resolved);
    if (resolve) this.action.checkSensitivePaths(resolved);
    const { jsonSchema } = this.action;
    const declaredPaths = listUndefinedPaths(resolved).filter((path) => !isInAddedField(jsonSchema, path));
    refuseUndefinedEntries(jsonSchema, declaredPaths);
    return args;
  }

  async loadPreview(args: JsonObject): Promise<Json | undefined> {
    const { preview } = this.action.definition;
    const value =
      preview &&
      (await this.ledger.runWithoutSlot(this.runStep("preview", (getInfo) => preview(cloneJson(args), getInfo()))));
    return value === undefined ? undefined : toPlainJson(value, "preview", LIMITS.preview);
  }

  async buildDisplay(args: JsonObject, preview: Json | undefined): Promise<Display | undefined> {
    const { display } = this.action.definition;
    const displayed = display && (await this.runStep("display", () => display(cloneJson(args), cloneJson(preview))));
    if (displayed === undefined) return undefined;
    const plain = toPlainJson(displayed, "display", LIMITS.preview);
    if (isPlainObject(plain)) return plain;
    throw new InvalidArguments("display must return an object, such as { title }");
  }

  async evaluateRuling(args: JsonObject, preview: Json | undefined): Promise<{ tier: Tier; ruling: Ruling }> {
    // The default tier requires a review.
    const { tier: tierOption = "modify" } = this.action.definition;
    const tier =
      typeof tierOption === "string"
        ? tierOption
        : await this.runStep("tier", async () => Tier.parse(await tierOption(cloneJson(args), cloneJson(preview))));
    const { policy, thread } = this.ledger;
    const requester = await this.ledger.loadRequester();
    const runPolicy = () =>
      evaluatePolicy(policy, {
        action: this.action.name,
        tier,
        args: policy && cloneJson(args),
        preview: policy && cloneJson(preview),
        requester,
        thread: { id: toPublicThreadId(thread.id), graph: thread.graph, subject: thread.subject },
      });
    return { tier, ruling: await this.runStep("policy", runPolicy) };
  }

  /** Builds a version by running the schema, `resolve`, `preview`, `display` and the policy on `input`. */
  async buildVersion(
    input: JsonObject,
    metadata: VersionMetadata,
    adjustRuling: (ruling: Ruling, tier: Tier) => Ruling,
  ): Promise<Version> {
    const { action } = this;
    const args = await this.resolveArgs(input);
    const sensitive = listPresentPaths(action.definition.sensitive ?? [], { args, input });
    const rethrowRedacted = (error: unknown): never => {
      if (!(error instanceof InvalidArguments) || metadata.editedBy || !addsSecret(sensitive, args, input)) throw error;
      throw new InvalidArguments(
        "The arguments were refused. The reason is withheld, as it may quote a sensitive value",
      );
    };
    const preview = await this.loadPreview(args).catch(rethrowRedacted);
    const display = await this.buildDisplay(args, preview).catch(rethrowRedacted);
    const { tier, ruling: policyRuling } = await this.evaluateRuling(args, preview).catch(rethrowRedacted);
    const ruling = adjustRuling(policyRuling, tier);
    const createdAt = this.ledger.now();
    return {
      action: action.name,
      ...metadata,
      actionVersion: action.version,
      tier,
      args,
      input: isJsonEqual(input, args) ? undefined : input,
      preview,
      display,
      ruling,
      editable: action.definition.editable,
      sensitive,
      createdAt,
      expiresAt: createdAt + (ruling.kind === "review" ? ruling : DEFAULT_REVIEW).expiresIn,
    };
  }
}

type VersionMetadata = Pick<Version, "number" | "cause" | "editedBy" | "context" | "earlierDenial">;

/** Replaces an `allow` ruling with a review. */
export function forceReview(ruling: Ruling, reason: string, earlier?: Ruling): Review | Ruling {
  if (ruling.kind !== "allow") return ruling;
  return { ...(earlier?.kind === "review" ? earlier : (ruling.otherwise ?? DEFAULT_REVIEW)), reason };
}

export const getVersionInput = (version: Version) => version.input ?? version.args;

interface Revision {
  cause: Exclude<Version["cause"], "proposal">;
  input?: JsonObject;
  editedBy?: string;
  note?: string;
  /** If set, the version is reviewed for this reason even if the policy allows it. */
  forceReviewReason?: string;
}

/** Adds the next version. It starts from the input before `resolve`, so that `resolve` is never applied twice. */
export async function reviseRequest(ledger: Ledger, action: Action, request: ApprovalRequest, revision: Revision) {
  const { current } = request;
  const { cause, editedBy, note, input = getVersionInput(current) } = revision;
  const { forceReviewReason = request.reviewed ? "An earlier version required a review." : undefined } = revision;
  const version = await new ActionEvaluator(ledger, action, request.id).buildVersion(
    input,
    {
      number: current.number + 1,
      cause,
      editedBy,
      context: current.context,
      earlierDenial: current.earlierDenial,
    },
    (ruling) => (forceReviewReason ? forceReview(ruling, forceReviewReason, current.ruling) : ruling),
  );
  return addVersion(request, version, { note });
}

/** Converts a reviewer's edited arguments to input. An unchanged field keeps its value from before `resolve`. */
export function applyEditToInput(action: Action, version: Version, editedArgs: JsonObject): JsonObject {
  const [displayed, previousInput] = [version.args, getVersionInput(version)];
  const editable = version.editable ?? action.fields;
  const entries = [...new Set([...Object.keys(previousInput), ...Object.keys(editedArgs)])].flatMap((field) => {
    const isEqualIn = (other: JsonObject) =>
      field in editedArgs === field in other && isJsonEqual(editedArgs[field], other[field]);
    const isUnchanged = isEqualIn(displayed) || isEqualIn(previousInput);
    if (!isUnchanged && editable && !editable.includes(field)) {
      throw new Problem("not_editable", {
        status: 400,
        detail: `The field ${JSON.stringify(field.slice(0, 100))} cannot be edited.`,
        remedy: `Send the field unchanged. The editable fields are: ${editable.join(", ") || "none"}.`,
      });
    }
    const value = (isUnchanged ? previousInput : editedArgs)[field];
    return value === undefined ? [] : [[field, value] as const];
  });
  const input = Object.fromEntries(entries);
  return action.definition.onEdit?.(input, cloneJson(previousInput)) ?? input;
}
