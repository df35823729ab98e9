import { INTERRUPT } from "@langchain/langgraph";
import type { Context } from "hono";
import type { SSEMessage } from "hono/streaming";
import type { Logger } from "pino";
import { v7 as uuid } from "uuid";
import { Problem } from "../../../nodes/common/errors.js";
import { parseRequestInput } from "../../../nodes/common/options.js";
import type { Actor } from "../../auth/identity.js";
import {
  RunCancelQuery,
  RunCreate,
  RunJoinQuery,
  RunListQuery,
  RunStreamModes,
  ThreadId,
} from "../../common/schemas/langgraph.js";
import type { RunView } from "../../common/schemas/streams.js";
import {
  type ChatRunService,
  getRequestedModes,
  type StartedRuns,
  toStreamModes,
} from "../../services/chat/chat-run-service.js";
import type { ChatThreadService } from "../../services/chat/chat-thread-service.js";
import { type InterruptService, ResumeRefusal } from "../../services/chat/interrupt-service.js";
import type { StreamService } from "../../services/threads/stream-service.js";
import type { ThreadService } from "../../services/threads/thread-service.js";
import type { ServedBy } from "../../store/served-interrupts.js";
import { sendEventStream } from "../event-stream.js";
import type { RouteContext, Router } from "../router.js";
import { createEvent, createInterruptEvents, EventTranslator, listInterruptModes } from "./events.js";
import { getQueryList, PREFIX } from "./paths.js";
import { getRunModes, selectFields, sendJson, toError, toRun } from "./serialize.js";

export interface RunRouteDependencies {
  logger: Logger;
  chatRuns: ChatRunService;
  chatThreads: ChatThreadService;
  interrupts: InterruptService;
  streams: StreamService;
  threads: ThreadService;
}

type CreateContext = RouteContext<unknown, RunCreate>;

const MAX_LISTED_RUNS = 1000;

const getRunId = (c: Context) => c.req.param("runId") ?? "";
const getRunPath = (threadId: string, runId: string) => `/threads/${encodeURIComponent(threadId)}/runs/${runId}`;

export function addRunRoutes(router: Router, dependencies: RunRouteDependencies) {
  const { logger, chatRuns, chatThreads, interrupts, streams, threads } = dependencies;

  const serveApproval = async (c: Context, id: string, servedBy: ServedBy) =>
    (await interrupts.serve(await threads.find(await router.authenticate(c), id), servedBy)).approval;

  async function sendResult({ c, actor, id }: RouteContext, run: RunView | undefined, servedBy: ServedBy) {
    const result = await chatRuns.getResult(actor, id, run, servedBy);
    if (!result.interrupts) return sendJson(c, { __error__: toError(result.error) });
    const { values = {}, interrupts: pending } = result;
    return sendJson(c, pending.length ? { ...(values as object), [INTERRUPT]: pending } : values);
  }

  /** Cancels the run if the client disconnects before the result is disposed. */
  function cancelOnAbort(signal: AbortSignal, actor: Actor, id: string, runId: string): Disposable {
    const cancelRun = () => void threads.cancelRun(actor, id, runId).catch(() => {});
    if (signal.aborted) cancelRun();
    signal.addEventListener("abort", cancelRun);
    return { [Symbol.dispose]: () => signal.removeEventListener("abort", cancelRun) };
  }

  /** A decision stands once it is stored, so a disconnect never cancels the run that it started. */
  const watchDisconnect = (
    { actor, id, body }: CreateContext,
    { runIds, isResume }: StartedRuns,
    signal: AbortSignal,
  ) =>
    body.on_disconnect === "cancel" && !isResume && runIds[0] ? cancelOnAbort(signal, actor, id, runIds[0]) : undefined;

  async function startRuns({ c, actor, id, body }: CreateContext) {
    const started = await chatRuns.create(actor, id, body, c.req.raw.signal);
    // If the thread did not move, as after one vote of two, the response describes the run that paused it.
    const runId = started.runIds.at(-1) ?? (await streams.listRuns(actor, id, { limit: 1 }))[0]?.id ?? uuid();
    c.header("Content-Location", getRunPath(id, runId));
    const servedBy: ServedBy = started.isResume ? "resume" : { runId };
    return { ...started, runId, servedBy };
  }

  async function* iterateStartedRuns(
    context: CreateContext,
    started: Awaited<ReturnType<typeof startRuns>>,
    signal: AbortSignal,
  ): AsyncGenerator<SSEMessage> {
    const { c, actor, id, body } = context;
    const { runIds, runId, servedBy, mayInspect } = started;
    const modes = getRequestedModes(body);
    using _ = watchDisconnect(context, started, signal);
    if (!runIds.length) {
      // An interrupt that no requested mode carries must not count as served.
      const result = listInterruptModes(modes).length
        ? await chatRuns.getResult(actor, id, undefined, servedBy)
        : undefined;
      const { values, interrupts: pending = [] } = result ?? {};
      yield createEvent("metadata", { run_id: runId, attempt: 1 });
      if (values && modes.includes("values")) yield createEvent("values", values);
      yield* createInterruptEvents(modes, pending);
      yield createEvent("end", { run_id: runId, status: "success" });
    }
    const translator = new EventTranslator(modes, () => serveApproval(c, id, servedBy));
    const filter = { modes: mayInspect ? toStreamModes(modes) : [], subgraphs: body.stream_subgraphs ?? false };
    for (const joinedId of runIds) {
      for await (const event of await streams.join(() => router.authenticate(c), id, {
        ...filter,
        runId: joinedId,
        signal,
      })) {
        // The runs of one resume appear as one.
        if ((event.type === "start" && joinedId !== runIds[0]) || (event.type === "end" && joinedId !== runId))
          continue;
        yield* await translator.translate({ ...event, runId });
      }
    }
  }

  async function createRun(context: CreateContext) {
    const { c, actor, id, body } = context;
    const { runId, runIds } = await startRuns(context);
    const createdAt = new Date().toISOString();
    const run: RunView = runIds.length
      ? await streams.getRun(actor, id, runId)
      : { id: runId, status: "success", modes: [], subgraphs: false, createdAt };
    return sendJson(c, toRun(run, id, body.assistant_id));
  }

  async function waitForRun(context: CreateContext) {
    const { c, actor, id } = context;
    const started = await startRuns(context);
    using _ = watchDisconnect(context, started, c.req.raw.signal);
    const run = started.runIds.length ? await waitForEnd(c, actor, id, started.runId) : undefined;
    return sendResult(context, run, started.servedBy);
  }

  async function waitForEnd(c: Context, actor: Actor, id: string, runId: string) {
    const run = await streams.waitForRun(actor, id, runId, c.req.raw.signal);
    if (run.status !== "running" || c.req.raw.signal.aborted) return run;
    throw new Problem("closed", { status: 503, detail: `Run ${runId} has not ended.`, remedy: "Join it again." });
  }

  async function streamRun(context: CreateContext) {
    const { c, id, body } = context;
    try {
      const started = await startRuns(context);
      c.header("Location", `${getRunPath(id, started.runId)}/stream?stream_mode=${getRequestedModes(body).join(",")}`);
      return sendEventStream(c, logger, (signal) => iterateStartedRuns(context, started, signal));
    } catch (error) {
      if (!(error instanceof ResumeRefusal)) throw error;
      // As events, so that a chat page renders both the current interrupt and the reason.
      return sendEventStream(c, logger, async function* () {
        yield* createInterruptEvents(getRequestedModes(body), error.interrupts);
        yield createEvent("error", toError(error));
      });
    }
  }

  for (const [suffix, handle] of Object.entries({ "": createRun, "/wait": waitForRun, "/stream": streamRun })) {
    router.addHandler({ post: `${PREFIX}/threads/:id/runs${suffix}`, body: RunCreate }, (context) =>
      handle({ ...context, id: parseRequestInput(ThreadId, context.id) }),
    );
    // A run without a thread gets a new one, which holds its requests.
    router.addHandler({ post: `${PREFIX}/runs${suffix}`, body: RunCreate }, (context) =>
      handle({ ...context, id: uuid(), body: { ...context.body, if_not_exists: "create" } }),
    );
  }

  router.addHandler({ get: `${PREFIX}/threads/:id/runs`, query: RunListQuery }, async ({ c, actor, id, query }) => {
    const access = await chatThreads.find(actor, id);
    if (!access) return c.json([]);
    const { limit, offset, status } = query;
    const runs = (await streams.listRuns(actor, id, status ? { limit: MAX_LISTED_RUNS } : { limit, offset })).map(
      (run) => toRun(run, id, access.thread.graph),
    );
    const page = status ? runs.filter((run) => run.status === status).slice(offset, offset + limit) : runs;
    return sendJson(
      c,
      page.map((run) => selectFields(run, getQueryList(c, "select"))),
    );
  });

  const RUN = `${PREFIX}/threads/:id/runs/:runId`;

  router.addHandler({ get: RUN }, async ({ c, actor, id }) => {
    const [{ thread }, run] = await Promise.all([threads.find(actor, id), streams.getRun(actor, id, getRunId(c))]);
    return sendJson(c, toRun(run, id, thread.graph));
  });

  router.addHandler({ get: `${RUN}/join`, query: RunJoinQuery }, async (context) => {
    const { c, actor, id, query } = context;
    const runId = getRunId(c);
    using _ = query.cancel_on_disconnect ? cancelOnAbort(c.req.raw.signal, actor, id, runId) : undefined;
    return sendResult(context, await waitForEnd(c, actor, id, runId), { runId });
  });

  router.addHandler({ get: `${RUN}/stream`, query: RunJoinQuery }, async ({ c, actor, id, query }) => {
    const [{ permissions }, run] = await Promise.all([threads.find(actor, id), streams.getRun(actor, id, getRunId(c))]);
    const modes = parseRequestInput(RunStreamModes, getQueryList(c, "stream_mode") ?? getRunModes(run));
    const controller = new AbortController();
    const events = await streams.join(() => router.authenticate(c), id, {
      runId: run.id,
      modes: permissions.inspect ? toStreamModes(modes) : [],
      after: c.req.header("last-event-id") || undefined,
      signal: controller.signal,
    });
    const translator = new EventTranslator(modes, (runId) => serveApproval(c, id, { runId }));
    return sendEventStream(c, logger, async function* (signal) {
      signal.addEventListener("abort", () => controller.abort());
      using _ = query.cancel_on_disconnect ? cancelOnAbort(signal, actor, id, run.id) : undefined;
      for await (const event of events) yield* await translator.translate(event);
    });
  });

  router.addHandler({ post: `${RUN}/cancel`, query: RunCancelQuery }, async ({ c, actor, id }) => {
    await threads.cancelRun(actor, id, (await streams.getRun(actor, id, getRunId(c))).id);
    return c.body(null, 204);
  });
}
