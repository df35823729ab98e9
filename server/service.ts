// The service's lifecycle and public API. Its parts are built in composition.ts.

import { Problem } from "../nodes/common/errors.js";
import { type Duration, durationSchema, parseOptions } from "../nodes/common/options.js";
import type { Untyped } from "../nodes/common/types.js";
import { assertCompatibleVersions } from "../nodes/execution/langgraph/version-check.js";
import { IN_PROCESS } from "./auth/identity.js";
import { composeParts, type Overrides, type Parts } from "./composition.js";
import type { GraphMap } from "./graph-types.js";
import { type ListenOptions, startHttpServer } from "./http/listen.js";
import { createInProcessApi } from "./in-process.js";
import { Options, type ServiceOptions } from "./options.js";

export type Service<Graphs = Untyped> = ReturnType<typeof createServiceApi<Graphs>>;

/** Opens and migrates the database. Threads run after `start`, `listen` or the first `invoke`. */
export const createService = async <Graphs extends GraphMap = Untyped>(
  options: Omit<ServiceOptions, "graphs"> & { graphs?: Graphs },
): Promise<Service<Graphs>> => (await composeService(options)).service as Service<Graphs>;

/** `createService` for the CLI, the demo and tests, which also use the internal parts. */
export async function composeService(options: ServiceOptions, overrides: Overrides = {}) {
  await assertCompatibleVersions();
  const parts = await composeParts(parseOptions("createService", Options, options), overrides);
  return { service: createServiceApi<Untyped>(parts), parts };
}

function createServiceApi<Graphs>({
  streams,
  registry,
  threadStates,
  localConfigs,
  db,
  logger,
  pubsub,
  runner,
  requests,
  threads,
  accounts,
  app,
  jobs,
  options,
}: Parts) {
  const servers: Awaited<ReturnType<typeof startHttpServer>>[] = [];
  let startup: Promise<void> | undefined;
  let shutdown: Promise<void> | undefined;

  async function startParts() {
    pubsub.listen();
    for (const job of jobs) await job.start?.();
    await runner.start();
  }

  async function closeParts(timeoutMs: number) {
    await startup?.catch(() => {});
    // Closing `pubsub` ends long polls and streams, which lets the servers close.
    await Promise.all([runner.close(timeoutMs), pubsub.close(), ...servers.map((server) => server.close(timeoutMs))]);
    for (const job of jobs.toReversed()) await job.close?.();
    await db.close();
  }

  /** Starts running threads and background jobs on this replica. */
  async function start() {
    if (shutdown)
      throw new Problem("closed", {
        status: 503,
        detail: "The service is closed.",
        remedy: "Call createService again.",
      });
    startup ??= startParts();
    await startup;
  }

  return {
    ...createInProcessApi<Graphs>({ streams, registry, threadStates, localConfigs, requests, threads, start }),
    ...accounts.createOperatorApi(IN_PROCESS),
    /** Mount it under any path of your own Hono app, and call `start`. */
    app,
    start,
    /** Stops accepting work, and waits up to `timeout` for the work in progress. */
    async close({ timeout = "25s" }: { timeout?: Duration } = {}) {
      shutdown ??= closeParts(parseOptions("close()", durationSchema, timeout));
      await shutdown;
    },
    /** Starts the service, and serves `app`. */
    async listen(address: ListenOptions = {}) {
      await start();
      const server = await startHttpServer(app, address, options.publicUrl);
      servers.push(server);
      logger.info({ url: server.url }, "Listening");
      return { port: server.port, url: server.url };
    },
  };
}
