import type { Logger } from "pino";
import { PeriodicTask } from "../common/periodic-task.js";
import type { Db } from "./db.js";
import type { PubSub } from "./pubsub.js";
import type { VisibilityScope } from "./requests.js";

const POLL_MS = 300;
/** With more changes than this in one poll or one message, a watcher is told to read everything again. */
const MAX_CHANGES = 500;
const TOPIC = "request changes";

interface RequestChange {
  id: string;
  tenant: string;
  requester: string;
  audience: string[];
  /** Its approvers may have changed, so that a user who could see it no longer can. */
  mayHaveMoved: boolean;
}

/** Reads the requests whose events were committed after `snapshot`. Without one, it only takes a snapshot. */
async function readChanges(db: Db, snapshot: string | undefined) {
  const [row] = await db.query<{ snapshot: string; changes: RequestChange[] }>(
    `select pg_current_snapshot()::text as snapshot, coalesce(json_agg(c), '[]') as changes from (
       select e.request_id as id, r.*, e.body ~ '"type":"(reassigned|revised)"' as "mayHaveMoved"
       from (
         (select request_id, body from {schema}.events
          where xid >= pg_snapshot_xmax($1::text::pg_snapshot) and xid < pg_snapshot_xmax(pg_current_snapshot())
          order by xid limit ${MAX_CHANGES})
         union all
         select request_id, body from {schema}.events where xid = any(array(select pg_snapshot_xip($1::text::pg_snapshot)))
         limit ${MAX_CHANGES}) as e
       left join lateral (select tenant, requester, audience from {schema}.requests where id = e.request_id limit 1) as r on true
     ) as c`,
    [snapshot ?? null],
  );
  return row as NonNullable<typeof row>;
}

const isVisible = ({ requester, audience }: RequestChange, scope: VisibilityScope) =>
  scope.all || requester === scope.user || audience.some((entry) => scope.audience.includes(entry));

/** Detects changes to requests for all of this replica's watchers, with one poll that writes pay nothing for. */
export class RequestWatcher {
  readonly #listeners = new Set<(changes: RequestChange[]) => void>();
  readonly #task: PeriodicTask;
  #snapshot: string | undefined;
  #isStarted = false;

  constructor(private readonly dependencies: { db: Db; pubsub: PubSub; logger: Logger }) {
    this.#task = new PeriodicTask("request changes", POLL_MS, dependencies.logger, () => this.#poll());
  }

  /** Yields the ids of changed requests in `scope`, or null if any may have changed. The first value is null. */
  async *watch(scope: VisibilityScope, timeoutMs: number, signal: AbortSignal): AsyncGenerator<string[] | null> {
    const { pubsub } = this.dependencies;
    const ids = new Set<string>();
    let isIncomplete = true;
    let hasPolled = false;
    function collectChanges(changes: RequestChange[]) {
      hasPolled = true;
      for (const change of changes.filter(({ tenant }) => tenant === scope.tenant)) {
        if (isVisible(change, scope)) ids.add(change.id);
        else isIncomplete ||= change.mayHaveMoved;
      }
      isIncomplete ||= Math.max(changes.length, ids.size) >= MAX_CHANGES;
      if (isIncomplete) ids.clear();
    }
    using cleanup = new DisposableStack();
    this.#listeners.add(collectChanges);
    cleanup.defer(() => this.#listeners.delete(collectChanges));
    // Started on first use, as a service that is not started still serves requests.
    if (!this.#isStarted && !pubsub.closed) void this.#task.start();
    this.#isStarted = true;
    for await (const _ of pubsub.watch(TOPIC, timeoutMs, signal, false)) {
      // The first value follows a snapshot, so that no change falls between the caller's read and the watch.
      if (!hasPolled || !(isIncomplete || ids.size)) continue;
      const changedIds = isIncomplete ? null : [...ids];
      isIncomplete = false;
      ids.clear();
      yield changedIds;
    }
  }

  close = () => this.#task.close();

  async #poll() {
    if (!this.#listeners.size) {
      this.#snapshot = undefined;
      return;
    }
    const { snapshot, changes } = await readChanges(this.dependencies.db, this.#snapshot);
    this.#snapshot = snapshot;
    for (const listener of this.#listeners) listener(changes);
    this.dependencies.pubsub.emitLocally(TOPIC);
  }
}
