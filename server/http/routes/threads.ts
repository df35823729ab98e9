import { z } from "zod";
import { LIMITS, toPlainJson } from "../../../nodes/common/json.js";
import { type JsonPath, restoreUndefined } from "../../../nodes/common/undefined-paths.js";
import { CancelBody, Page, PageQuery, WaitQuery } from "../../common/schemas/common.js";
import { GraphView, StepsQuery, StepsView } from "../../common/schemas/inspector.js";
import {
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
} from "../../common/schemas/threads.js";
import { toPlainValues } from "../../runner/values.js";
import type { ThreadStateService } from "../../services/threads/state-service.js";
import type { ThreadService } from "../../services/threads/thread-service.js";
import type { RouteContext, Router } from "../router.js";

const ThreadId = z.object({ id: z.string() });

/** Restores `undefined` entries: a graph may forward the value as arguments, and the gate must receive them. */
const decodeValue = (value: unknown, name: string, undefinedPaths?: JsonPath[]) =>
  restoreUndefined(toPlainJson(value ?? null, name, LIMITS.input, LIMITS.inputDepth), undefinedPaths);

/** A channel that is `undefined` stays omitted, because its reducer may not accept that value. */
function decodeInput<Body extends { input?: unknown; undefinedPaths?: JsonPath[] }>(body: Body) {
  const nestedPaths = body.undefinedPaths?.filter((path) => path.length > 1) ?? [];
  return { ...body, input: decodeValue(body.input, "input", nestedPaths) };
}

export function addThreadRoutes(
  router: Router,
  { threads, threadStates }: { threads: ThreadService; threadStates: ThreadStateService },
) {
  async function getThread({ actor, id, c }: RouteContext, waitSeconds?: number) {
    const thread = await threads.get(actor, id, waitSeconds, c.req.raw.signal);
    return { ...thread, values: thread.values === undefined ? undefined : toPlainValues(thread.values) };
  }

  /** The run that an HTTP request starts keeps the body in memory after the response. */
  const retainBodyForRun = ({ actor, reservation }: RouteContext, id: string) =>
    reservation.retainUntil(() => threads.waitForLocalRun(actor, id));

  const addCommandRoute = <Body extends z.ZodType>(
    command: string,
    summary: string,
    body: Body,
    handler: (context: RouteContext<unknown, z.output<Body>>) => Promise<unknown>,
  ) =>
    router.route({ post: `/v1/threads/:id/${command}`, summary, body, responseSchema: ThreadView }, async (context) => {
      await handler(context);
      const thread = await getThread(context);
      retainBodyForRun(context, context.id);
      return thread;
    });

  router.route(
    { post: "/v1/threads", summary: "Start a thread", body: StartBody, responseSchema: ThreadId, status: 201 },
    async (context) => {
      const { id } = await threads.start(context.actor, decodeInput(context.body));
      retainBodyForRun(context, id);
      return { id };
    },
  );
  router.route(
    { get: "/v1/threads", summary: "List threads", query: ThreadQuery, responseSchema: Page(ThreadView) },
    ({ actor, query }) => threads.list(actor, query),
  );
  router.route(
    { get: "/v1/threads/:id", summary: "Get a thread", query: WaitQuery, responseSchema: ThreadView },
    (context) => getThread(context, context.query.wait),
  );
  addCommandRoute("input", "Start a thread's next turn", InputBody, ({ actor, id, body }) =>
    threads.sendInput(actor, id, decodeInput(body)),
  );
  addCommandRoute("resume", "Resume an interrupt that is not a gate", ResumeBody, ({ actor, id, body }) =>
    threads.resume(actor, id, { ...body, value: decodeValue(body.value, "value", body.undefinedPaths) }),
  );
  addCommandRoute("cancel", "Cancel a thread and its open requests", CancelBody, ({ actor, id, body }) =>
    threads.cancel(actor, id, body),
  );
  addCommandRoute("retry", "Retry a failed thread", RetryBody, ({ actor, id, body }) => threads.retry(actor, id, body));
  router.route(
    { post: "/v1/threads/:id/fork", summary: "Fork a thread", body: ForkBody, responseSchema: ThreadId, status: 201 },
    ({ actor, id, body }) =>
      threads.fork(actor, id, {
        ...body,
        values: body.values === undefined ? undefined : decodeValue(body.values, "values"),
      }),
  );
  router.route(
    { get: "/v1/threads/:id/state", summary: "Get a thread's state", query: StateQuery, responseSchema: StateView },
    async ({ actor, id, query }) => toPlainValues(await threadStates.getState(actor, id, query)) as StateView,
  );
  router.route(
    {
      post: "/v1/threads/:id/state",
      summary: "Update a thread's state",
      body: StateUpdateBody,
      responseSchema: CheckpointConfig,
    },
    ({ actor, id, body }) =>
      threads.updateState(actor, id, { ...body, values: decodeInput({ ...body, input: body.values }).input }),
  );
  router.route(
    {
      get: "/v1/threads/:id/history",
      summary: "List a thread's checkpoints, newest first",
      query: PageQuery,
      responseSchema: Page(CheckpointView),
    },
    ({ actor, id, query }) => threads.getHistory(actor, id, query),
  );
  router.route(
    {
      get: "/v1/threads/:id/steps",
      summary: "List the checkpoints of a thread or its subgraph with their tasks, newest first",
      query: StepsQuery,
      responseSchema: StepsView,
    },
    ({ actor, id, query }) => threadStates.listSteps(actor, id, query),
  );
  router.route(
    {
      get: "/v1/threads/:id/graph",
      summary: "List the nodes and edges of a thread's graph and its subgraphs",
      responseSchema: GraphView,
    },
    ({ actor, id }) => threads.getGraph(actor, id),
  );
}
