// Agents and reviewers, over HTTP. Every request and response status is logged for the checker.
import { setTimeout as sleep } from "node:timers/promises";
import { send } from "./send.js";

const RETRY_TIMEOUT_MS = 180_000;

export class Clients {
  /** Every attempted change. Its `status` is 0 if there was no response. */
  readonly clientLog = [];
  /** The threads that were started, by id, each with its calls and the last view of it. */
  readonly threads = new Map();
  #turn = 0;

  constructor(private readonly pool) {}

  /** Sends to `via` first, and then to any replica that is up until one answers, as a load balancer would. */
  async #ask(as: string, path: string, body?, { via, note } = {}) {
    const deadline = performance.now() + RETRY_TIMEOUT_MS;
    for (let first = via; performance.now() < deadline; first = undefined) {
      const up = this.pool.replicas.filter(({ url, frozen }) => url && !frozen);
      const url = (first ?? up[this.#turn++ % up.length])?.url;
      if (url) {
        const entry = { ...note, as, status: 0 };
        if (note) this.clientLog.push(entry);
        const reply = await send(url + path, { as, body, timeout: 20_000 }).catch(() => ({ status: 0 }));
        entry.status = reply.status;
        if (reply.status && reply.status !== 503) return reply;
      }
      await sleep(250);
    }
    throw new Error(`No replica answered ${path}.`);
  }

  get = async (path: string, as = "audit") => (await this.#ask(as, path)).body;

  async start(id: string, graph: string, calls, { via, reportsFollowUp, input: customInput } = {}) {
    const input =
      graph === "agent" ? { messages: [{ role: "user", content: JSON.stringify(calls) }] } : { calls, reportsFollowUp };
    this.threads.set(id, { id, calls });
    await this.#ask(
      "bot",
      "/v1/threads",
      { id, graph, input: customInput ?? input },
      { via, note: { operation: "start", thread: id } },
    );
  }

  /** The thread as its starter sees it, once it pauses or ends, or after a few seconds. */
  async thread(id: string) {
    const view = await this.get(`/v1/threads/${id}?wait=5`, "bot");
    if (view.status === "done") this.threads.get(id).callResults = listCallResults(view.values);
    return view;
  }

  async waitForStatus(id: string, status: string) {
    for (const deadline = performance.now() + 45_000; ; await sleep(100)) {
      const view = await this.thread(id);
      if (view.status === status) return view;
      if (performance.now() > deadline) throw new Error(`The thread ${id} is ${view.status}, and not ${status}.`);
    }
  }

  /** `shown` is the request as this person saw it. */
  #change(operation: string, shown, as: string, verb: string, body, via?) {
    const { id, version, digest, args, preview } = shown;
    const note = { operation, request: id, version, digest, shown: { args, preview }, sent: body };
    return this.#ask(as, `/v1/requests/${id}/${verb}`, body, { via, note });
  }

  #decide =
    (decision: string, reason?: string) =>
    (shown, as = "ana", via?) =>
      this.#change(
        decision,
        shown,
        as,
        "decision",
        { decision, version: shown.version, digest: shown.digest, reason },
        via,
      );
  approve = this.#decide("approve");
  deny = this.#decide("deny");
  requestChanges = this.#decide("request_changes", "Use a smaller amount.");
  edit = (shown, change, as = "ben", via?) =>
    this.#change("edit", shown, as, "versions", { version: shown.version, args: { ...shown.args, ...change } }, via);
  respond = (shown, value, as: string) =>
    this.#change("respond", shown, as, "response", { version: shown.version, digest: shown.digest, value });
  cancel = (shown, via?) => this.#change("cancel", shown, "bot", "cancel", {}, via);
  cancelThread = (thread: string) =>
    this.#ask("bot", `/v1/threads/${thread}/cancel`, {}, { note: { operation: "cancel thread", thread } });

  /** A person asks the provider, and records what it says. */
  settle(shown) {
    const outcome = this.pool.provider.has(shown.idempotencyKey) ? "succeeded" : "failed";
    return this.#change("settle", shown, "ana", "resolution", { outcome, note: "Asked the provider." });
  }
}

const STATUS_BY_PREFIX = {
  Denied: "denied",
  "Changes requested": "denied",
  Expired: "expired",
  Cancelled: "cancelled",
  Failed: "failed",
};

/** How each call ended, by its tag, as the graph's state or the model was told. */
function listCallResults({ ends = {}, messages = [] }) {
  const fromState = Object.entries(ends).map(([tag, end]) => [tag, end.outcome ?? end.status, end.result?.id]);
  const fromModel = messages.flatMap(({ tool_call_id: tag, content }) => {
    if (!tag) return [];
    const prefix = /^(Denied|Changes requested|Expired|Cancelled|Failed)\./m.exec(content)?.[1];
    const id = /effect-\d+/.exec(content)?.[0];
    return [[tag, STATUS_BY_PREFIX[prefix] ?? (id || content.includes("succeeded") ? "succeeded" : content), id]];
  });
  return [...fromState, ...fromModel].map(([tag, ending, effect]) => ({ tag, ending, effect }));
}
