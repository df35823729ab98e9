// Redaction rules. Content computed from a sensitive value is redacted by provenance, because it can contain the value
// in any form. Other content in the same thread is redacted where it quotes the value.
import { isJsonEqual, isPlainObject, type JsonObject } from "../common/json.js";
import { listPresentPaths, omitPaths, readPaths } from "../common/redaction/paths.js";
import { createQuotationMatcher, listScalars } from "../common/redaction/text.js";
import { mayDecide } from "./quorum.js";
import type { ApprovalRequest, RequestEvent, Version } from "./request.js";
import type { Ruling, User } from "./schemas.js";

export const WITHHELD_REASON = "The reason is withheld, because it may quote a sensitive value.";
const WITHHELD_VALUE = "[hidden]";

/** The sensitive values of one request, across all its versions. */
export interface Secret {
  request: ApprovalRequest;
  paths: string[];
  values: string[];
  /** The arguments as the thread sent them. */
  input: JsonObject;
  /** The request was erased, so `values` are unknown, but a fork of its thread may still contain them. */
  hasUnknownValues?: boolean;
}

/** Fails closed: any content may quote an unknown value. */
function createSecretMatcher(secrets: Secret[], listValues = ({ values }: Secret) => values) {
  if (secrets.some(({ hasUnknownValues }) => hasUnknownValues)) return (value: unknown) => value !== undefined;
  return createQuotationMatcher(secrets.flatMap(listValues));
}

/** `declaredPaths` are the action's current ones, which also cover versions stored before they were declared. */
export function collectSecret(
  request: ApprovalRequest,
  versions: Version[],
  declaredPaths: readonly string[] = [],
): Secret[] {
  const paths = [
    ...new Set(versions.flatMap((version) => [...version.sensitive, ...listPresentPaths(declaredPaths, version)])),
  ];
  if (!paths.length) return [];
  const values = listScalars(versions.map(({ args, input }) => readPaths([args, input], paths)));
  return [{ request, paths, values, input: versions[0]?.input ?? versions[0]?.args ?? {} }];
}

/** The values that `resolve` or an edit supplied, and that the thread therefore lacks. */
function listAddedValues({ values, paths, input }: Secret): string[] {
  return [...new Set(values).difference(new Set(listScalars(readPaths(input, paths))))];
}

/** Whether `args` hold a sensitive value that the thread did not send as `input`, and so must never receive. */
export const addsSecret = (paths: string[], args: JsonObject, input: JsonObject) =>
  paths.some((path) => {
    const values = readPaths(args, [path]);
    return values.length > 0 && !isJsonEqual(values, readPaths(input, [path]));
  });

export const isDeniedByPolicy = ({ status, decided, repeat }: ApprovalRequest) =>
  status === "denied" && !decided && !repeat;

const listQuotingFields = (args: JsonObject, isQuotation: (value: unknown) => boolean) =>
  Object.keys(args).filter((field) => isQuotation(args[field]));

/** The secrets of a thread that `user` may not see. With no user, as in mail and webhooks, that is all of them. */
export const listRestrictedSecrets = (user: User | undefined, secrets: Secret[]) =>
  secrets.filter(({ request }) => !user || !mayDecide(user, request));

/** Creates the redactor for the result of the call that the thread sent as `input`. */
export function createThreadRedactor(request: ApprovalRequest, input: JsonObject, secrets: Secret[]) {
  const { args, sensitive } = request.current;
  const isQuotation = createQuotationMatcher(
    [...collectSecret(request, [request.current]), ...secrets].flatMap((secret) =>
      listAddedValues(secret.request.id === request.id ? { ...secret, input } : secret),
    ),
  );
  const hasAddedSecret = addsSecret(sensitive, args, input);
  return {
    hasAddedSecret,
    isQuotation,
    redactReason: (reason: string) =>
      (hasAddedSecret && isDeniedByPolicy(request)) || isQuotation(reason) ? WITHHELD_REASON : reason,
    redactArgs() {
      const remaining = omitPaths(args, sensitive);
      const changedFields = listQuotingFields(remaining, isQuotation).filter(
        (key) => !isJsonEqual(args[key], input[key]),
      );
      return omitPaths(remaining, changedFields);
    },
  };
}

/** Redacts the reason and the budget keys, which are computed from the arguments. */
function redactRuling(ruling: Ruling, isQuotation: (value: unknown) => boolean): Ruling {
  const rule = isQuotation(ruling.rule) ? undefined : ruling.rule;
  if (ruling.kind === "allow") return { kind: "allow", rule };
  return ruling.kind === "deny" ? { ...ruling, rule, reason: WITHHELD_REASON } : { ...ruling, rule, reason: undefined };
}

/** Filters one request for one viewer. `secrets` are those of the request's thread. */
export class RequestRedactor {
  /** Whether a value quotes a secret that the viewer may not see. */
  readonly isQuotation: (value: unknown) => boolean;
  readonly #request: ApprovalRequest;
  readonly #restricted: Secret[];
  readonly #ownSecret: Secret | undefined;
  readonly #isDecider: boolean;
  readonly #isRequester: boolean;
  #isCurrentHidden: boolean | undefined;

  constructor(user: User | undefined, request: ApprovalRequest, secrets: Secret[]) {
    this.#request = request;
    const isLoaded = secrets.some((secret) => secret.request.id === request.id);
    const ownSecrets = isLoaded ? [] : collectSecret(request, [request.current]);
    this.#restricted = listRestrictedSecrets(user, [...ownSecrets, ...secrets]);
    this.#ownSecret = this.#restricted.find((secret) => secret.request.id === request.id);
    this.#isDecider = user !== undefined && mayDecide(user, request);
    this.#isRequester = user?.id === request.requester;
    this.isQuotation = createSecretMatcher(this.#restricted);
  }

  /** Ignores the added values that a requester's own input quotes: hiding those would confirm a guess. */
  #createContentMatcher(version: Version) {
    if (!this.#isRequester) return this.isQuotation;
    const input = this.#ownSecret?.input ?? (version.number === 1 ? (version.input ?? version.args) : {});
    const isGuessed = (value: string) => createQuotationMatcher([value])(input);
    return createSecretMatcher(this.#restricted, (secret) => {
      const addedValues = listAddedValues(secret);
      const guessedValues = createQuotationMatcher(addedValues)(input)
        ? addedValues.slice(0, 100).filter(isGuessed)
        : [];
      return secret.values.filter((value) => !guessedValues.includes(value));
    });
  }

  /** An approver sees the whole version. For other viewers, `hidden` is non-empty if anything is redacted. */
  redactVersion(version: Version) {
    const { args, input, preview, display, ruling } = version;
    const complete = { hidden: [] as string[], args, input, preview, display, ruling };
    if (this.#isDecider || !this.#restricted.length) return complete;
    const isQuotation = this.#createContentMatcher(version);
    const ownPaths = this.#ownSecret?.paths ?? [];
    const hidden = [...ownPaths, ...listQuotingFields(omitPaths(args, ownPaths), isQuotation)];
    const { result, error, providerId } = this.#request.content;
    if (!hidden.length && !isQuotation([input, preview, display, ruling.reason, result, error, providerId])) {
      return complete;
    }
    return {
      hidden: hidden.length ? hidden : [...new Set(this.#restricted.flatMap(({ paths }) => paths))],
      args: omitPaths(args, hidden),
      input: undefined,
      preview: undefined,
      display: undefined,
      ruling: redactRuling(ruling, isQuotation),
    };
  }

  /** A value that the thread sent can come from any message up to its turn, in any form. */
  redactContext() {
    const { current, callSite: site } = this.#request;
    const mayBeSource = ({ request, paths, input }: Secret) =>
      readPaths(input, paths).length > 0 &&
      (site.turn <= request.callSite.turn || isJsonEqual(current.context, request.current.context));
    const isWithheld = this.#ownSecret || this.#restricted.some(mayBeSource) || this.isQuotation(current.context);
    return isWithheld ? undefined : current.context;
  }

  mayShowEventContent({ content }: RequestEvent): boolean {
    this.#isCurrentHidden ??= this.redactVersion(this.#request.current).hidden.length > 0;
    return !this.#isCurrentHidden && !this.isQuotation(content);
  }

  /** `hidden` is that of the current version. */
  redactReason(hidden: string[]) {
    const { reason } = this.#request.content;
    const isDerived = hidden.length > 0 && isDeniedByPolicy(this.#request);
    return reason && (isDerived || this.isQuotation(reason)) ? WITHHELD_REASON : reason;
  }
}

/** Plain JSON from a thread's state, with each string, number or entry that quotes one of `secrets` replaced. */
export function redactState<State>(state: State, secrets: Secret[]): State {
  if (!secrets.length) return state;
  if (isPlainObject(state) && secrets.some(({ hasUnknownValues }) => hasUnknownValues)) {
    return Object.fromEntries(Object.keys(state).map((channel) => [channel, WITHHELD_VALUE])) as State;
  }
  const isQuotation = createSecretMatcher(secrets);
  const redactValue = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(redactValue);
    if (!isPlainObject(value)) return isQuotation(value) ? WITHHELD_VALUE : value;
    const entries = Object.entries(value).filter(([key]) => !isQuotation(key));
    return Object.fromEntries(entries.map(([key, child]) => [key, redactValue(child)]));
  };
  return redactValue(state) as State;
}
