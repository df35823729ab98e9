// One replica of a test service, with crash injection.
import { z } from "zod";
import { Problem } from "../../nodes/common/errors.js";
import { Action } from "../../nodes/execution/action.js";
import type { ServiceOptions } from "../options.js";
import { WORK } from "../runner/runner.js";
import { composeService, type Service } from "../service.js";
import type { Db, Queryable } from "../store/db.js";
import type { StandIn } from "./stand-in.js";

export const CrashPoint = z.enum(["before the effect", "after the effect"]);
export type CrashPoint = z.infer<typeof CrashPoint>;

/** The point at which a request's next execution crashes, and afterwards the replica that crashed. */
export interface CrashInjection {
  point: CrashPoint;
  crashedReplica?: Replica;
}

export interface ReplicaContext {
  db: Db;
  standIns: readonly StandIn[];
  /** By the request's id. */
  crashInjections: Map<string, CrashInjection>;
}

const createCrashedError = () =>
  new Problem("database_unavailable", {
    status: 503,
    detail: "This replica has crashed.",
    remedy: "Use another replica.",
  });

/** Wraps the shared database so that every statement fails once the replica has crashed. */
function createCrashableDb(db: Db, isCrashed: () => boolean): Db {
  const guardQueryable = (queryable: Queryable): Queryable => ({
    query: (sql, values) => (isCrashed() ? Promise.reject(createCrashedError()) : queryable.query(sql, values)),
    script: (sql) => (isCrashed() ? Promise.reject(createCrashedError()) : queryable.script(sql)),
  });
  return {
    ...db,
    ...guardQueryable(db),
    transaction: (callback) => db.transaction((tx) => callback(guardQueryable(tx))),
    // The kit wakes its replicas itself, and closes the database after the last of them.
    listen() {},
    async close() {},
  };
}

export interface Replica {
  service: Service;
  /** Syncs the clock and polls for work immediately. */
  wake(): Promise<void>;
  isMaintainingRequests(): boolean;
  close(): Promise<void>;
}

export async function startReplica(
  options: ServiceOptions,
  { db, standIns, crashInjections }: ReplicaContext,
): Promise<Replica> {
  let isCrashed = false;
  const unusedMockNames = new Set(standIns.map(({ name }) => name));

  function replace(action: Action): Action {
    unusedMockNames.delete(action.name);
    const { definition } = standIns.find(({ name }) => name === action.name)?.replacing(action) ?? action;
    return new Action({
      ...definition,
      async execute(args, info) {
        if (isCrashed) throw createCrashedError();
        const injection = crashInjections.get(info.requestId);
        if (!injection || injection.crashedReplica) return definition.execute(args, info);
        try {
          if (injection.point === "after the effect") await definition.execute(args, info);
        } finally {
          isCrashed = true;
          injection.crashedReplica = replica;
        }
        throw createCrashedError();
      },
    });
  }

  const { service, parts } = await composeService(options, { db: createCrashableDb(db, () => isCrashed), replace });
  const replica: Replica = {
    service,
    async wake() {
      await parts.clock.sync(db);
      parts.pubsub.emit(WORK);
    },
    isMaintainingRequests: () => !isCrashed && parts.runner.isMaintainingRequests,
    close: () => service.close({ timeout: isCrashed ? 1 : undefined }),
  };
  // A misspelled name would leave the real action unmocked.
  if (unusedMockNames.size) {
    await service.close();
    throw new Problem("invalid_option", {
      detail: `A mock is defined for ${[...unusedMockNames].join(", ")}, but the service has no such action.`,
      remedy: "Check the name. An action behind a plain function must be listed in internalActions.",
    });
  }
  await service.start();
  return replica;
}
