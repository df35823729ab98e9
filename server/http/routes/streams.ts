import type { SSEMessage } from "hono/streaming";
import type { Logger } from "pino";
import { Problem } from "../../../nodes/common/errors.js";
import { parseRequestInput } from "../../../nodes/common/options.js";
import { List } from "../../common/schemas/common.js";
import { RunQuery, RunView, type StreamEvent, StreamQuery } from "../../common/schemas/streams.js";
import { toPlainValues } from "../../runner/values.js";
import type { StreamService } from "../../services/threads/stream-service.js";
import type { ThreadService } from "../../services/threads/thread-service.js";
import { sendEventStream } from "../event-stream.js";
import type { RouteContext, Router } from "../router.js";

/** LangGraph's first step is -1. */
const BEFORE_FIRST_STEP = -2;

interface Dependencies {
  threads: ThreadService;
  streams: StreamService;
  logger: Logger;
}

/** A chunk's event is named after its mode, followed by `|` and each part of its namespace. */
function toMessage(event: StreamEvent): SSEMessage {
  const { id, type, ...fields } = event;
  if (event.type !== "chunk") return { id, event: type, data: JSON.stringify(fields) };
  // A node's name may contain a line break, which an event's name may not.
  const name = [event.mode, ...event.namespace].join("|").replace(/[\r\n]/g, " ");
  return { id, event: name, data: JSON.stringify(toPlainValues(event.data)) };
}

export function addStreamRoutes(router: Router, { threads, streams, logger }: Dependencies) {
  async function streamCheckpoints({ actor, id, c }: RouteContext) {
    // Once the stream has started, an error cannot set the status code.
    await threads.find(actor, id);
    const lastEventId = c.req.header("last-event-id") ?? "";
    const lastStep = /^-?\d{1,9}$/.test(lastEventId) ? Number(lastEventId) : BEFORE_FIRST_STEP;
    return sendEventStream(c, logger, async function* (signal) {
      for await (const event of threads.watch(() => router.authenticate(c), id, lastStep, signal)) {
        const eventId = event.type === "checkpoint" ? String(event.data.step) : undefined;
        yield { event: event.type, id: eventId, data: JSON.stringify(event.data) };
      }
    });
  }

  async function streamChunks({ id, c }: RouteContext) {
    // `mode` may be repeated, and the router passes only its first value.
    const query = parseRequestInput(StreamQuery, { ...c.req.query(), mode: c.req.queries("mode")?.join(",") });
    const controller = new AbortController();
    const events = await streams.join(() => router.authenticate(c), id, {
      modes: query.mode,
      subgraphs: query.subgraphs ?? false,
      runId: query.run,
      after: c.req.header("last-event-id") || undefined,
      signal: controller.signal,
    });
    return sendEventStream(c, logger, async function* (signal) {
      signal.addEventListener("abort", () => controller.abort());
      yield { id: events.initialId, event: "open", data: "{}" };
      try {
        for await (const event of events) yield toMessage(event);
        yield { event: "close", data: "{}" };
      } catch (error) {
        // For any other error, the client reconnects.
        if (!(error instanceof Problem) || error.status >= 500) throw error;
        const { code, status, detail, remedy } = error;
        yield { event: "error", data: JSON.stringify({ code, status, detail, remedy }) };
      }
    });
  }

  router.route(
    {
      get: "/v1/threads/:id/stream",
      summary: "Stream a thread's checkpoints, or with `mode` or `run` its LangGraph chunks",
      query: StreamQuery,
      responseSchema: "text/event-stream",
    },
    (context) => (context.query.mode || context.query.run ? streamChunks(context) : streamCheckpoints(context)),
  );
  router.route(
    {
      get: "/v1/threads/:id/runs",
      summary: "List the runs of a thread's streamed turns, newest first",
      query: RunQuery,
      responseSchema: List(RunView),
    },
    async ({ actor, id, query }) => ({ items: await streams.listRuns(actor, id, query) }),
  );
}
