import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Problem } from "../../nodes/common/errors.js";
import { type Duration, durationSchema, parseOptions } from "../../nodes/common/options.js";
import type { Decision } from "../../nodes/domain/approval.js";
import { mayDecide } from "../../nodes/domain/quorum.js";
import type { User } from "../../nodes/domain/schemas.js";
import type { Action } from "../../nodes/execution/action.js";
import { maySee } from "../auth/permissions.js";
import type { CommentView } from "../common/schemas/comments.js";
import type { Page, ProblemView } from "../common/schemas/common.js";
import type { EventView, RequestView } from "../common/schemas/requests.js";
import type { ThreadView } from "../common/schemas/threads.js";
import { Options, type ServiceOptions } from "../options.js";
import type { Db } from "../store/db.js";
import { openDatabase } from "../store/open.js";
import { readRequest } from "../store/requests.js";
import { advanceClock, dropSchema, readActivity } from "../store/testing.js";
import { type CrashInjection, CrashPoint, type Replica, startReplica } from "./replica.js";
import type { StandIn } from "./stand-in.js";

export interface TestOptions extends ServiceOptions {
  /** By id. `agent`, `requester`, `reviewer`, `auditor` and `admin` are there already, each with that role. */
  users?: Record<string, Omit<User, "id">>;
  /** Mocks. Each replaces the action of the same name in every graph. */
  standIns?: readonly StandIn[];
}

/** `as` is the id of the acting user. */
type ActorOption = { as?: string };
type RequestRef = Pick<RequestView, "id" | "version" | "digest">;

const createDecisionBody = (decision: Decision["decision"], { version, digest }: RequestRef) => ({
  decision: decision,
  version,
  digest,
});

const ROLES = ["agent", "requester", "reviewer", "auditor", "admin"];
const USER_HEADER = "x-test-user";
const IDLE_TIMEOUT_MS = 60_000;
const LEASE_EXPIRY_MARGIN_MS = 30_000;
/** The maximum interval between two checks of an outcome. */
const MAX_CHECK_INTERVAL = "5m";

/** A service on an isolated database. Each method resolves once the service is idle again. */
export class TestService {
  /** Mutate a user's `roles`, or delete the user, to change permissions. */
  readonly users: Record<string, Omit<User, "id">>;
  readonly #replicas = new Set<Replica>();
  readonly #crashInjections = new Map<string, CrashInjection>();
  /** The `meanwhile` callbacks, by the request path that triggers each. */
  readonly #callbacksByPath = new Map<string, () => unknown>();
  /** The kit's database, for this package's own tests. */
  readonly db: Db;
  #options: TestOptions;
  #closed = false;

  constructor(db: Db, options: TestOptions) {
    this.db = db;
    this.#options = options;
    const defaultUsers = Object.fromEntries(ROLES.map((role) => [role, { roles: [role] }]));
    this.users = { ...defaultUsers, ...structuredClone(options.users) };
  }

  /** The underlying service. A restart or crash replaces it. */
  get service(): Replica["service"] {
    const [first] = this.#replicas;
    if (first) return first.service;
    throw new Problem("closed", { detail: "This test service is closed.", remedy: "Await each step before close()." });
  }

  readonly clock = {
    now: async () => new Date((await readActivity(this.db)).now),
    /** Advances the clock, and waits for all work that becomes due. */
    advance: async (by: Duration) => {
      await advanceClock(this.db, parseOptions("clock.advance()", durationSchema, by));
      await this.idle();
    },
  };

  /** Starts a thread, and returns it at its first pause or its end. */
  async start(graph: string, input: unknown, { as = "agent" }: ActorOption = {}): Promise<ThreadView> {
    return this.thread(await this.#post("/v1/threads", { graph, input }, as), { as });
  }

  /** Makes one call to an action in `actions`. Throws if its arguments are refused. */
  async propose<Input>(action: Action<Input> | string, args: NoInfer<Input>, { as = "agent" }: ActorOption = {}) {
    const body = { action: typeof action === "string" ? action : action.name, args };
    return this.request(await this.#post("/v1/requests", body, as));
  }

  /** `meanwhile` runs after the approver is authenticated, and before the call is rechecked and executed. */
  approve(request: RequestRef, { as = "reviewer", meanwhile }: ActorOption & { meanwhile?: () => unknown } = {}) {
    if (meanwhile) this.#callbacksByPath.set(`/v1/requests/${request.id}/decision`, meanwhile);
    return this.#postToRequest(request, "decision", createDecisionBody("approve", request), as);
  }

  deny(request: RequestRef, { as = "reviewer", reason }: ActorOption & { reason?: string } = {}) {
    return this.#postToRequest(request, "decision", { ...createDecisionBody("deny", request), reason }, as);
  }

  requestChanges(request: RequestRef, { as = "reviewer", reason }: ActorOption & { reason: string }) {
    return this.#postToRequest(request, "decision", { ...createDecisionBody("request_changes", request), reason }, as);
  }

  comment({ id }: Pick<RequestRef, "id">, text: string, { as = "reviewer" }: ActorOption = {}) {
    return this.call<CommentView>("POST", `/v1/requests/${id}/comments`, { body: { text }, as });
  }

  async comments({ id }: Pick<RequestRef, "id">, { as }: ActorOption = {}): Promise<CommentView[]> {
    const reader = as ?? (await this.#findReaderId(id));
    return (await this.call<Page<CommentView>>("GET", `/v1/requests/${id}/comments`, { as: reader })).items;
  }

  /** Answers a question. */
  respond(request: RequestRef, value: unknown, { as = "reviewer" }: ActorOption = {}) {
    return this.#postToRequest(request, "response", { version: request.version, digest: request.digest, value }, as);
  }

  edit(request: RequestRef, args: object, { as = "reviewer" }: ActorOption = {}) {
    return this.#postToRequest(request, "versions", { version: request.version, args }, as);
  }

  /** Manually resolves an `unknown` outcome. */
  settle(request: RequestRef, outcome: "succeeded" | "partial" | "failed", { as = "reviewer" }: ActorOption = {}) {
    return this.#postToRequest(request, "resolution", { outcome, note: "Checked by a test." }, as);
  }

  /** Sends one approval to two replicas concurrently. */
  async doubleClick(request: RequestRef, { as = "reviewer" }: ActorOption = {}) {
    if (this.#replicas.size < 2) await this.addReplica();
    const [path, body] = [`/v1/requests/${request.id}/decision`, createDecisionBody("approve", request)];
    await Promise.all([0, 1].map((replica) => this.call("POST", path, { body, as, replica })));
    await this.idle();
    return this.request(request);
  }

  /** Approves, crashes the replica at `point`, and waits for a new replica to recover the request. */
  async crash(request: RequestRef, point: CrashPoint, { as = "reviewer" }: ActorOption = {}) {
    const injection: CrashInjection = { point: parseOptions("crash()", CrashPoint, point) };
    this.#crashInjections.set(request.id, injection);
    try {
      await this.call("POST", `/v1/requests/${request.id}/decision`, {
        body: createDecisionBody("approve", request),
        as,
      });
      await this.#waitUntil(async () => injection.crashedReplica !== undefined || !(await readActivity(this.db)).busy);
    } finally {
      this.#crashInjections.delete(request.id);
    }
    if (!injection.crashedReplica) {
      throw new Problem("not_executed", {
        detail: `Approving request ${request.id} started no execution, so no crash was injected.`,
        remedy: "Use crash() instead of the last approval that the request needs.",
      });
    }
    this.#replicas.delete(injection.crashedReplica);
    await injection.crashedReplica.close();
    await this.addReplica();
    const { attempts } = await this.request(request);
    const remainingMs = Date.parse(attempts.at(-1)?.timesOutAt ?? "") - Number(await this.clock.now());
    await this.clock.advance(Math.max(remainingMs, 0) + LEASE_EXPIRY_MARGIN_MS);
    return this.follow(request);
  }

  /** Stops every replica and starts a new one. With `changes`, that is a deploy. */
  async restart(changes: Omit<TestOptions, "database" | "schema" | "users"> = {}) {
    await this.#stopReplicas();
    this.#options = { ...this.#options, ...changes };
    await this.addReplica();
    await this.idle();
  }

  async addReplica() {
    const { users, standIns = [], database, ...options } = this.#options;
    const find = (id: string) => this.#listUsers().find((user) => user.id === id);
    const identity = {
      find,
      authenticate: async ({ headers, url }: Request) => {
        const user = structuredClone(find(decodeURIComponent(headers.get(USER_HEADER) ?? "")));
        const { pathname } = new URL(url);
        const meanwhile = this.#callbacksByPath.get(pathname);
        this.#callbacksByPath.delete(pathname);
        await meanwhile?.();
        return user;
      },
      members: (role: string, tenant?: string) =>
        this.#listUsers().filter((user) => user.roles.includes(role) && (user.tenant ?? "") === (tenant ?? "")),
    };
    const context = { db: this.db, standIns, crashInjections: this.#crashInjections };
    const replica = await startReplica({ log: "error", ...options, identity }, context);
    this.#replicas.add(replica);
  }

  /** Advances the clock through up to five checks of an unsettled outcome. */
  async follow(request: Pick<RequestRef, "id">): Promise<RequestView> {
    for (let checkCount = 0; ; checkCount++) {
      const latest = await this.request(request);
      if (checkCount === 5 || (latest.outcome !== "executing" && latest.outcome !== "unknown")) return latest;
      await this.clock.advance(MAX_CHECK_INTERVAL);
    }
  }

  /** Reads the request, by default as a user with permission to see all of it. */
  async request({ id }: Pick<RequestRef, "id">, { as }: ActorOption = {}): Promise<RequestView> {
    return this.call("GET", `/v1/requests/${id}`, { as: as ?? (await this.#findReaderId(id)) });
  }

  async events({ id }: Pick<RequestRef, "id">): Promise<EventView[]> {
    return (await this.call<Page<EventView>>("GET", `/v1/requests/${id}/events`, { as: await this.#findReaderId(id) }))
      .items;
  }

  /** Reads a thread, or a request's thread. */
  thread(target: { id: string; threadId?: string }, { as = "agent" }: ActorOption = {}): Promise<ThreadView> {
    return this.call("GET", `/v1/threads/${encodeURIComponent(target.threadId ?? target.id)}`, { as });
  }

  /** Calls any route. Throws a `Problem` for an error response. */
  async call<Result>(
    method: string,
    path: string,
    options: ActorOption & { body?: unknown; replica?: number } = {},
  ): Promise<Result> {
    const { as = "agent", body, replica = 0 } = options;
    const { app } = [...this.#replicas][replica]?.service ?? this.service;
    const headers = { [USER_HEADER]: encodeURIComponent(as), "content-type": "application/json" };
    const response = await app.request(path, { method, headers, body: JSON.stringify(body) });
    const result = await response.json();
    if (response.ok) return result;
    const { code, status, detail, remedy }: ProblemView = result;
    throw new Problem(code, { status, detail, remedy });
  }

  /** Waits until no thread is running and nothing is due. */
  idle(): Promise<void> {
    // The database does not show a retry in progress as due. One can start or end during the read.
    const isMaintaining = () => this.#replicas.values().some((replica) => replica.isMaintainingRequests());
    return this.#waitUntil(async () => !isMaintaining() && !(await readActivity(this.db)).busy && !isMaintaining());
  }

  async close() {
    if (this.#closed) return;
    this.#closed = true;
    await this.#stopReplicas();
    await dropSchema(this.db).finally(() => this.db.close());
  }

  #listUsers(): User[] {
    return Object.entries(this.users).map(([id, user]) => ({ ...user, id }));
  }

  async #findReaderId(id: string): Promise<string> {
    const { request } = (await readRequest(this.db, id)) ?? {};
    const users = this.#listUsers();
    const reader =
      request && (users.find((user) => mayDecide(user, request)) ?? users.find((user) => maySee(user, request)));
    return reader?.id ?? "auditor";
  }

  async #post(path: string, body: object, as: string): Promise<{ id: string }> {
    const result = await this.call<{ id: string }>("POST", path, { body, as });
    await this.idle();
    return result;
  }

  async #postToRequest({ id }: RequestRef, subresource: string, body: object, as: string): Promise<RequestView> {
    await this.#post(`/v1/requests/${id}/${subresource}`, body, as);
    return this.request({ id });
  }

  async #waitUntil(isDone: () => Promise<boolean>) {
    const deadline = performance.now() + IDLE_TIMEOUT_MS;
    for (let delayMs = 2; ; delayMs = Math.min(delayMs * 1.5, 100)) {
      await Promise.all([...this.#replicas].map((replica) => replica.wake()));
      if (await isDone()) return;
      if (performance.now() > deadline) {
        throw new Problem("still_busy", {
          detail: `The test service is still busy after ${IDLE_TIMEOUT_MS / 1000} seconds.`,
          remedy: "Check for a node or an action that never returns.",
        });
      }
      await sleep(delayMs);
    }
  }

  async #stopReplicas() {
    const replicas = [...this.#replicas];
    this.#replicas.clear();
    await Promise.all(replicas.map((replica) => replica.close()));
  }
}

/**
 * Starts a service for a test. It is in memory, or in a new schema of `database` that `close()` drops.
 * The test's `users` replace any `identity`.
 */
export async function testService(options: TestOptions = {}): Promise<TestService> {
  // Always a new schema, because the kit advances its clock and drops it.
  const schema = `${(options.schema ?? "countersign_test").slice(0, 50)}_${randomBytes(6).toString("hex")}`;
  const { database } = parseOptions("testService()", Options.pick({ database: true, schema: true }), {
    database: options.database,
    schema,
  });
  const kit = new TestService(await openDatabase(database ?? { embedded: "memory://" }, schema), {
    ...options,
    schema,
  });
  try {
    await kit.addReplica();
  } catch (error) {
    await kit.close().catch(() => {});
    throw error;
  }
  return kit;
}
