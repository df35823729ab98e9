// `countersign/client`. Imports only types from the service's code.
import type { DynamicStructuredTool } from "@langchain/core/tools";
import type { z } from "zod";
import { Problem } from "../../nodes/common/errors.js";
import { listUndefinedPaths } from "../../nodes/common/undefined-paths.js";
import type { User } from "../../nodes/domain/schemas.js";
import type { AccessQuery, AuditStatus, OperationView } from "../common/schemas/audit.js";
import type { CommentBody, CommentView } from "../common/schemas/comments.js";
import type { CancelBody, Page, PageQuery } from "../common/schemas/common.js";
import type { Answer, OpenAction, Proposal } from "../common/schemas/proposals.js";
import type {
  CandidatesQuery,
  CandidatesView,
  DecisionBody,
  EditBody,
  EventView,
  ReassignBody,
  RequestQuery,
  RequestView,
  ResolutionBody,
  ResponseBody,
  VersionView,
} from "../common/schemas/requests.js";
import type { RunQuery, RunView } from "../common/schemas/streams.js";
import type {
  CheckpointConfig,
  CheckpointView,
  ForkBody,
  InputBody,
  ResumeBody,
  RetryBody,
  StartBody,
  StateQuery,
  StateUpdateBody,
  StateView,
  ThreadQuery,
  ThreadView,
} from "../common/schemas/threads.js";
import { type ClientOptions, Connection, isTransientError, sleep } from "./connection.js";
import { getPollSeconds } from "./protocol.js";
import { type JoinStreamOptions, RECONNECT_DELAY_MS, streamCheckpoints, streamRuns } from "./streams.js";
import { createActionTools } from "./tools.js";

export type { ErrorCode } from "../../nodes/common/error-codes.js";
export type { CandidatesView, EventView, RequestView, VersionView } from "../common/schemas/requests.js";
export type { CheckpointView, StateView, ThreadView } from "../common/schemas/threads.js";
export type { RunEvent, ThreadEvent } from "./streams.js";
export type { Answer, ClientOptions, CommentView, JoinStreamOptions, OpenAction, OperationView, RunView };
export { Problem };

type Items<Item> = { items: Item[] };
type Abortable = { signal?: AbortSignal };

export interface WaitOptions extends Abortable {
  /** Timeout in seconds, after which the current state is returned. Default: none. */
  seconds?: number;
}

export interface ProposeOptions extends Abortable {
  /** Default: random. Pass a stable key to deduplicate a call that is repeated after a crash. */
  idempotencyKey?: string;
}

function buildPath(kind: "requests" | "threads", id: string, subresource?: string) {
  // URL normalization would remove these segments, and the path would match another route.
  if (typeof id !== "string" || /^\.{0,2}$/.test(id)) {
    const detail = `${JSON.stringify(id)} is not an id.`;
    throw new Problem("invalid_request", { status: 400, detail, remedy: "Pass the id that the service returned." });
  }
  return `/v1/${kind}/${encodeURIComponent(id)}${subresource ? `/${subresource}` : ""}`;
}

/** Only the service has the schema that distinguishes an optional argument from a condition, so it checks these. */
function withUndefinedPaths<Body extends object>(body: Body, value: unknown) {
  const undefinedPaths = listUndefinedPaths(value);
  return undefinedPaths.length ? { ...body, undefinedPaths } : body;
}

export function createClient(options: ClientOptions) {
  const connection = new Connection(options);
  const get = <T>(path: string, query?: object) => connection.requestJson<T>(path, { query });
  /** Retried on transient errors, unlike `postOnce`. */
  const postIdempotent = <T>(path: string, body: object) => connection.requestJson<T>(path, { body, idempotent: true });
  const postOnce = <T>(path: string, body: object) => connection.requestJson<T>(path, { body });

  /** Long-polls until `isDone`. After the first successful response, transient errors are retried until the deadline. */
  async function pollUntil<T>(
    path: string,
    isDone: (resource: T) => boolean,
    waitOptions: WaitOptions = {},
    hasConnected = false,
  ) {
    const { seconds = Infinity, signal } = waitOptions;
    const deadline = Date.now() + seconds * 1000;
    let resource = hasConnected ? undefined : await connection.requestJson<T>(path, { signal });
    while (!resource || (!isDone(resource) && Date.now() < deadline)) {
      const wait = getPollSeconds(deadline);
      try {
        resource = await connection.requestJson<T>(path, { query: { wait }, wait, signal, retryFor: resource && 0 });
      } catch (error) {
        if (!isTransientError(error) || (!resource && Date.now() >= deadline)) throw error;
        await sleep(1000, signal);
      }
      // A replica that is closing responds immediately.
      if (resource && !isDone(resource)) await sleep(Math.min(RECONNECT_DELAY_MS, deadline - Date.now()), signal);
    }
    return resource;
  }

  const propose = (proposal: z.input<typeof Proposal>, { idempotencyKey, signal }: ProposeOptions = {}) =>
    connection.requestJson<RequestView>("/v1/requests", {
      body: withUndefinedPaths(proposal, proposal.args),
      headers: { "idempotency-key": idempotencyKey ?? crypto.randomUUID() },
      idempotent: true,
      wait: 60,
      signal,
    });

  const waitForAnswer = (id: string, waitOptions?: WaitOptions, hasConnected?: boolean) =>
    pollUntil<Answer>(buildPath("requests", id, "answer"), ({ ended }) => ended, waitOptions, hasConnected);

  const call = async (proposal: z.input<typeof Proposal>, callOptions: ProposeOptions & WaitOptions = {}) =>
    waitForAnswer((await propose(proposal, callOptions)).id, callOptions, true);

  const listActions = async () => (await get<Items<OpenAction>>("/v1/actions")).items;

  return {
    me: () => get<User>("/v1/me"),
    /** The actions open to this key, each with its JSON Schema. */
    actions: listActions,
    /** Resolves as soon as the request is stored. */
    propose,
    /** Proposes, and waits until the request has ended. */
    call,
    /** The open actions as LangChain tools, each of which makes a `call`. */
    tools: async (waitOptions: Pick<WaitOptions, "seconds"> = {}): Promise<DynamicStructuredTool[]> =>
      createActionTools(await listActions(), (proposal, callOptions) =>
        call(proposal, { ...waitOptions, ...callOptions }),
      ),

    requests: {
      list: (query?: z.output<typeof RequestQuery>) => get<Page<RequestView>>("/v1/requests", query),
      get: (id: string) => get<RequestView>(buildPath("requests", id)),
      /** Waits until one of your own requests has ended, and returns the result for the agent. */
      wait: (id: string, waitOptions?: WaitOptions) => waitForAnswer(id, waitOptions),
      versions: async (id: string) => (await get<Items<VersionView>>(buildPath("requests", id, "versions"))).items,
      events: async (id: string) => (await get<Items<EventView>>(buildPath("requests", id, "events"))).items,
      decide: (id: string, body: z.input<typeof DecisionBody>) =>
        postIdempotent<RequestView>(buildPath("requests", id, "decision"), body),
      respond: (id: string, body: z.input<typeof ResponseBody>) =>
        postIdempotent<RequestView>(buildPath("requests", id, "response"), body),
      cancel: (id: string, body: z.input<typeof CancelBody> = {}) =>
        postIdempotent<RequestView>(buildPath("requests", id, "cancel"), body),
      edit: (id: string, body: z.input<typeof EditBody>) =>
        postOnce<RequestView>(buildPath("requests", id, "versions"), withUndefinedPaths(body, body.args)),
      settle: (id: string, body: z.input<typeof ResolutionBody>) =>
        postOnce<RequestView>(buildPath("requests", id, "resolution"), body),
      reassign: (id: string, body: z.input<typeof ReassignBody>) =>
        postOnce<RequestView>(buildPath("requests", id, "reassign"), body),
      comments: async (id: string) => (await get<Items<CommentView>>(buildPath("requests", id, "comments"))).items,
      comment: (id: string, body: z.input<typeof CommentBody>) =>
        postOnce<CommentView>(buildPath("requests", id, "comments"), body),
      /** For admins: the users and roles that `reassign` accepts. */
      candidates: (id: string, query?: z.output<typeof CandidatesQuery>) =>
        get<CandidatesView>(buildPath("requests", id, "candidates"), query),
    },

    threads: {
      start: (body: z.input<typeof StartBody>) =>
        postIdempotent<{ id: string }>("/v1/threads", {
          ...withUndefinedPaths(body, body.input),
          id: body.id ?? crypto.randomUUID(),
        }),
      list: (query?: z.output<typeof ThreadQuery>) => get<Page<ThreadView>>("/v1/threads", query),
      get: (id: string) => get<ThreadView>(buildPath("threads", id)),
      /** Waits until the thread pauses or ends. */
      wait: (id: string, waitOptions?: WaitOptions) =>
        pollUntil<ThreadView>(buildPath("threads", id), ({ status }) => status !== "running", waitOptions),
      /** Yields each checkpoint and status change once until the thread ends, reconnecting as needed. */
      stream: (id: string, { signal }: Abortable = {}) =>
        streamCheckpoints(connection, buildPath("threads", id, "stream"), signal),
      /** Yields LangGraph's chunks once each, through pauses, until the thread ends, reconnecting as needed. */
      joinStream: (id: string, joinOptions?: JoinStreamOptions) =>
        streamRuns(connection, buildPath("threads", id, "stream"), joinOptions),
      /** The runs of the thread's streamed turns, newest first. */
      runs: async (id: string, query?: z.output<typeof RunQuery>) =>
        (await get<Items<RunView>>(buildPath("threads", id, "runs"), query)).items,
      /** LangGraph's `StateSnapshot`, as JSON. */
      getState: (id: string, query?: z.output<typeof StateQuery>) =>
        get<StateView>(buildPath("threads", id, "state"), query),
      updateState: (id: string, body: z.input<typeof StateUpdateBody>) =>
        postOnce<z.output<typeof CheckpointConfig>>(
          buildPath("threads", id, "state"),
          withUndefinedPaths(body, body.values),
        ),
      history: (id: string, query?: z.output<typeof PageQuery>) =>
        get<Page<CheckpointView>>(buildPath("threads", id, "history"), query),
      cancel: (id: string, body: z.input<typeof CancelBody> = {}) =>
        postIdempotent<ThreadView>(buildPath("threads", id, "cancel"), body),
      input: (id: string, body: z.input<typeof InputBody>) =>
        postOnce<ThreadView>(buildPath("threads", id, "input"), withUndefinedPaths(body, body.input)),
      resume: (id: string, body: z.input<typeof ResumeBody>) =>
        postOnce<ThreadView>(buildPath("threads", id, "resume"), withUndefinedPaths(body, body.value)),
      retry: (id: string, body: z.input<typeof RetryBody> = {}) =>
        postOnce<ThreadView>(buildPath("threads", id, "retry"), body),
      /** The thread's audit events (cancel, retry, fork, resume), oldest first. */
      events: async (id: string) => (await get<Items<OperationView>>(buildPath("threads", id, "events"))).items,
      fork: (id: string, body: z.input<typeof ForkBody> = {}) =>
        postOnce<{ id: string }>(buildPath("threads", id, "fork"), body),
    },

    audit: {
      /** For auditors and admins: the tenant's account and key operations, newest first. */
      access: (query?: z.output<typeof AccessQuery>) => get<Page<OperationView>>("/v1/audit/access", query),
      status: () => get<z.output<typeof AuditStatus>>("/v1/audit/status"),
    },
  };
}

export type Client = ReturnType<typeof createClient>;
