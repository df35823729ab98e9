import type { Context } from "hono";
import type { SSEMessage } from "hono/streaming";
import { parseRequestInput } from "../../../nodes/common/options.js";
import {
  HistoryRead,
  RunStreamModes,
  StateQuery,
  StateRead,
  StateUpdate,
  ThreadCreate,
  ThreadPatch,
  ThreadSearch,
  ThreadStreamModes,
} from "../../common/schemas/langgraph.js";
import type { AuditService } from "../../services/audit/audit-service.js";
import type { EventStream } from "../../services/threads/stream-service.js";
import { sendEventStream } from "../event-stream.js";
import type { Router } from "../router.js";
import { createEvent, EventTranslator } from "./events.js";
import { getQueryList, PREFIX } from "./paths.js";
import type { RunRouteDependencies } from "./runs.js";
import { selectFields, sendJson, toCheckpoint, toThreadState } from "./serialize.js";

export interface ThreadRouteDependencies extends RunRouteDependencies {
  audit: AuditService;
}

const THREAD = `${PREFIX}/threads/:id`;
const WATCHED_RUN_MODES = RunStreamModes.element.options.filter((mode) => mode !== "messages");

const toLocation = (checkpoint?: { checkpoint_id?: string; checkpoint_ns?: string }) => ({
  checkpointId: checkpoint?.checkpoint_id,
  checkpointNs: checkpoint?.checkpoint_ns,
});

export function addThreadRoutes(router: Router, dependencies: ThreadRouteDependencies) {
  const { logger, audit, chatThreads, interrupts, streams, threads } = dependencies;

  router.addHandler({ post: `${PREFIX}/threads`, body: ThreadCreate }, async ({ c, actor, body }) =>
    sendJson(c, await chatThreads.create(actor, body)),
  );
  router.addHandler({ post: `${PREFIX}/threads/search`, body: ThreadSearch }, async ({ c, actor, body }) =>
    sendJson(
      c,
      (await chatThreads.search(actor, body)).map((thread) => selectFields(thread, body.select)),
    ),
  );
  router.addHandler({ post: `${PREFIX}/threads/count`, body: ThreadSearch }, async ({ c, actor, body }) =>
    c.json(await chatThreads.count(actor, body)),
  );
  router.addHandler({ get: THREAD }, async ({ c, actor, id }) => sendJson(c, await chatThreads.get(actor, id)));
  router.addHandler({ patch: THREAD, body: ThreadPatch }, async ({ c, actor, id, body }) =>
    sendJson(c, await chatThreads.updateMetadata(actor, id, body.metadata)),
  );
  router.addHandler({ delete: THREAD }, async ({ c, actor, id }) => {
    await audit.eraseThread(actor, id);
    return c.body(null, 204);
  });

  router.addHandler({ get: `${THREAD}/state/:checkpointId?`, query: StateQuery }, async ({ c, actor, id, query }) => {
    const [checkpointId, select] = [c.req.param("checkpointId"), getQueryList(c, "select")];
    const snapshot = await chatThreads.getState(actor, id, { ...query, checkpointId }, select);
    return sendJson(c, selectFields(toThreadState(snapshot), select));
  });
  router.addHandler({ post: `${THREAD}/state/checkpoint`, body: StateRead }, async ({ c, actor, id, body }) => {
    const query = { ...toLocation(body.checkpoint), subgraphs: body.subgraphs };
    const snapshot = await chatThreads.getState(actor, id, query, body.select);
    return sendJson(c, selectFields(toThreadState(snapshot), body.select));
  });
  router.addHandler({ post: `${THREAD}/state`, body: StateUpdate }, async ({ c, actor, id, body }) => {
    const { values = null, as_node, checkpoint, checkpoint_id } = body;
    const location = toLocation({ checkpoint_id, ...checkpoint });
    const config = await chatThreads.updateState(actor, id, { values, asNode: as_node, ...location });
    return c.json({ configurable: config.configurable, checkpoint: toCheckpoint(config) });
  });
  router.addHandler({ post: `${THREAD}/history`, body: HistoryRead }, async ({ c, actor, id, body }) => {
    const { limit, before, metadata, checkpoint, select } = body;
    const query = { limit, before, metadata, checkpointNs: checkpoint?.checkpoint_ns };
    const snapshots = await chatThreads.getHistory(actor, id, query, select);
    return sendJson(
      c,
      snapshots.map((snapshot) => selectFields(toThreadState(snapshot), select)),
    );
  });

  async function* iterateThreadEvents(c: Context, id: string, modes: string[], events: EventStream) {
    const translator = new EventTranslator(WATCHED_RUN_MODES, async (runId) => {
      return (await interrupts.serve(await threads.find(await router.authenticate(c), id), { runId })).approval;
    });
    for await (const event of events) {
      const isLifecycle = event.type === "start" || event.type === "restart";
      const isTranslated = modes.includes("run_modes") || (isLifecycle && modes.includes("lifecycle"));
      const messages: SSEMessage[] = isTranslated ? await translator.translate(event) : [];
      // `end` would close the stream for a client.
      yield* messages.filter((message) => message.event !== "end");
      if (event.type !== "end") continue;
      if (modes.includes("state_update")) {
        yield createEvent("state_update", toThreadState(await chatThreads.getState(await router.authenticate(c), id)));
      }
      yield createEvent("metadata", { run_id: event.runId, status: "run_done" }, event.id);
    }
  }

  router.addHandler({ get: `${THREAD}/stream` }, async ({ c, actor, id }) => {
    const requestedModes = getQueryList(c, "stream_mode") ?? getQueryList(c, "stream_modes") ?? ["run_modes"];
    const modes = parseRequestInput(ThreadStreamModes, requestedModes);
    const access = await chatThreads.find(actor, id);
    const authenticate = () => router.authenticate(c);
    const controller = new AbortController();
    const { signal } = controller;
    const receivesChunks = modes.includes("run_modes") && (access?.permissions.inspect ?? true);
    const joinThread = (after?: string) =>
      streams.join(authenticate, id, { modes: receivesChunks ? undefined : [], until: "never", after, signal });
    const lastEventId = c.req.header("last-event-id") || undefined;
    const events = access && (await joinThread(lastEventId === "-" ? "-1" : lastEventId));
    return sendEventStream(c, logger, async function* (disconnectSignal) {
      disconnectSignal.addEventListener("abort", () => controller.abort());
      if (!events && !(await chatThreads.waitForFirstRun(authenticate, id, signal))) return;
      yield* iterateThreadEvents(c, id, modes, events ?? (await joinThread("-1")));
    });
  });
}
