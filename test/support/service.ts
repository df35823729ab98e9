// A real service on a database of its own, with a few users, for tests of any part of it.
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { defineAction, gated } from "countersign";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { createTestDatabase } from "./database.js";
import { createServiceWithParts } from "./parts.js";
import { createUserDirectory } from "./people.js";

/** An action that records the arguments of each effect in `effects`. `options` are those of `defineAction`. */
export function createRecordingAction(options: Record<string, unknown> = {}) {
  const effects: unknown[] = [];
  const execute = (options.execute ?? (() => ({ id: `effect-${effects.length}` }))) as (...args: unknown[]) => unknown;
  const action = defineAction({
    name: "refund",
    tier: "purchase",
    schema: z.looseObject({ cents: z.int().positive() }),
    ...options,
    execute: (args, info) => {
      effects.push(args);
      return execute(args, info);
    },
  });
  return Object.assign(action, { effects });
}

export const CallState = Annotation.Root({ args: Annotation, end: Annotation });

/** A graph of one gated node. Its input is `{ args }`, and it writes the call's result to `end`. */
export const createSingleCallGraph = (action) =>
  new StateGraph(CallState)
    .addNode("call", gated(action, { args: (state) => state.args, update: (end) => ({ end }) }))
    .addEdge(START, "call")
    .compile();

/**
 * Starts a service with the users of `createUserDirectory`. Pass `stored` from another service to share its database.
 * It is closed when the test ends; with `keep`, as in `beforeAll`, close it yourself.
 */
export async function startService({
  keep = false,
  stored = createTestDatabase(),
  ...options
}: Record<string, unknown> & {
  keep?: boolean;
  stored?: ReturnType<typeof createTestDatabase>;
} = {}) {
  const { people, identity } = createUserDirectory();
  const service = await createServiceWithParts({ ...stored, identity, log: "silent", ...options });
  if (!keep) onTestFinished(() => service.close({ timeout: "2s" }));
  await service.start();

  /** Calls a route as the user with the id `as`. */
  async function http(as: string | undefined, method: string, path: string, body?: unknown, headers = {}) {
    const response = await service.app.request(path, {
      method,
      headers: { ...(as && { authorization: `Bearer ${as}` }), "content-type": "application/json", ...headers },
      body: body === undefined || typeof body === "string" ? body : JSON.stringify(body),
    });
    return { status: response.status, headers: response.headers, body: await response.json() };
  }
  const get = (as, path) => http(as, "GET", path);
  const post = (as, path, body = {}, headers = {}) => http(as, "POST", path, body, headers);
  const decide =
    (decision) =>
    (request, as = "ana", overrides = {}) =>
      post(as, `/v1/requests/${request.id}/decision`, {
        decision,
        version: request.version,
        digest: request.digest,
        ...overrides,
      });
  const read = async (request, as = "audit") => (await get(as, `/v1/requests/${request.id}`)).body;

  return {
    service,
    stored,
    people,
    http,
    get,
    post,
    read,
    approve: decide("approve"),
    deny: decide("deny"),
    /** Runs a graph as `bot` to its first pause, and returns the thread with its first request. */
    async run(graph, input, overrides = {}) {
      const thread = await service.invoke(graph, input, { as: people.bot, ...overrides });
      return { ...thread, request: thread.requests[0] };
    },
    /** Waits until the request matches `expected`, and returns it. */
    async until(request, expected, as = "audit") {
      await expect.poll(() => read(request, as)).toMatchObject(expected);
      return read(request, as);
    },
    events: async (request, as = "audit") => (await get(as, `/v1/requests/${request.id}/events`)).body.items,
  };
}
