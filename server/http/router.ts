import { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import { bodyLimit } from "hono/body-limit";
import { z } from "zod";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { LIMITS, MB } from "../../nodes/common/json.js";
import { parseRequestInput } from "../../nodes/common/options.js";
import { type Actor, type Identity, parseUser } from "../auth/identity.js";
import { ProblemView } from "../common/schemas/common.js";
import { BodyReservation } from "./body-memory.js";
import { assertSameSite } from "./cross-site.js";
import { checkJsonLimits } from "./json-limits.js";
import { assertSessionUsable } from "./session-guards.js";

const METHODS = ["get", "post", "put", "patch", "delete"] as const;

/** One method with its path, and the schemas of its input. */
type HandlerSpec<Query, Body> = { [Method in (typeof METHODS)[number]]?: string } & { query?: Query; body?: Body };

/** In the path of a documented route, `:id` is the only parameter. */
type RouteSpec<Query, Body, Result> = HandlerSpec<Query, Body> & {
  summary: string;
  /** Documented only: the handler parses them. */
  headers?: z.ZodObject;
  /** The schema of the JSON response, or the media type of the `Response` that the handler returns. */
  responseSchema: Result;
  status?: 200 | 201;
};

export interface RouteContext<Query = unknown, Body = unknown> {
  c: Context;
  actor: Actor;
  user: Actor["user"];
  id: string;
  query: Query;
  body: Body;
  reservation: BodyReservation;
}

export const createBodyLimit = (maxSize: number, displaySize: string, remedy: string) =>
  bodyLimit({
    maxSize,
    onError() {
      throw new Problem("too_large", { status: 413, detail: `The body is larger than ${displaySize}.`, remedy });
    },
  });

const MAX_BODY_BYTES = LIMITS.input + MB;
const REMEDY = "Store large content elsewhere, and pass its id.";
export const limitBody = createBodyLimit(MAX_BODY_BYTES, `${MAX_BODY_BYTES / MB} MB`, REMEDY);

/** The bytes of a body that is safe to parse as JSON. Its size must already be limited. */
export async function readJsonBytes(c: Context, reservation?: BodyReservation) {
  const bytes = new Uint8Array(await c.req.arrayBuffer());
  const valueCount = checkJsonLimits(bytes);
  reservation?.reserve(bytes.length, valueCount);
  return bytes;
}

export async function readJson(c: Context, reservation?: BodyReservation): Promise<unknown> {
  const bytes = await readJsonBytes(c, reservation);
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes).trim() || "{}");
  } catch (error) {
    const detail = `The body is not JSON in UTF-8: ${getErrorMessage(error).slice(0, 200)}.`;
    throw new Problem("invalid_json", { status: 400, detail, remedy: "Fix the body and resend the request." });
  }
}

/** Derives "postRequestsByIdDecision" from `post` and "/v1/requests/:id/decision". */
function toOperationId(method: string, path: string) {
  const words =
    path
      .replace(/^\/v1/, "")
      .replaceAll(":", "by/")
      .match(/[a-z\d]+/gi) ?? [];
  return method + words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join("");
}

/** Registers routes. A route's schemas both validate its requests and generate its OpenAPI entry. */
export class Router {
  readonly app = new OpenAPIHono();

  constructor(private readonly dependencies: { identity: Identity; publicUrl?: string; corsOrigins?: string[] }) {}

  /** Throws 403 if a browser sent the request from another site that `cors` does not list. */
  assertSameSite(c: Context) {
    if (this.dependencies.corsOrigins?.includes(c.req.header("origin") ?? "")) return;
    assertSameSite(c, this.dependencies.publicUrl);
  }

  async authenticate(c: Context): Promise<Actor> {
    const credentials = await this.dependencies.identity.authenticate(c.req.raw);
    if (!credentials) {
      const remedy = "Sign in, or send an API key as `Authorization: Bearer`.";
      throw new Problem("unauthenticated", {
        status: 401,
        detail: "The HTTP request has no valid session or API key.",
        remedy,
      });
    }
    const channel = c.req.header("sec-fetch-site") === "same-origin" ? "inspector" : "http";
    const { limits, mustChangePassword } = credentials;
    const actor = {
      user: parseUser(credentials, "The result of identity.authenticate"),
      channel,
      limits,
      mustChangePassword,
    };
    assertSessionUsable(c, actor);
    return actor;
  }

  /** Adds a route that requires authentication. */
  route<Query extends z.ZodObject, Body extends z.ZodType, Result extends z.ZodType | string>(
    spec: RouteSpec<Query, Body, Result>,
    handle: (
      context: RouteContext<z.output<Query>, z.output<Body>>,
    ) => Promise<Response | (Result extends z.ZodType ? z.output<Result> : never)>,
  ) {
    const method = METHODS.find((name) => spec[name]) ?? "get";
    const path = spec[method] as string;
    const { summary, headers, query, body, responseSchema, status = 200 } = spec;
    const toJsonContent = (schema: z.ZodType) => ({ "application/json": { schema } });
    this.app.openAPIRegistry.registerPath({
      method,
      summary,
      operationId: toOperationId(method, path),
      path: path.replace(":id", "{id}"),
      request: {
        params: path.includes(":id") ? z.object({ id: z.string() }) : undefined,
        query,
        headers,
        // An empty body is read as `{}`.
        body: body && { required: !body.safeParse({}).success, content: toJsonContent(body) },
      },
      responses: {
        [status]: {
          description: summary,
          content:
            typeof responseSchema === "string"
              ? { [responseSchema]: { schema: z.string() } }
              : toJsonContent(responseSchema),
        },
        default: { description: "A problem", content: { "application/problem+json": { schema: ProblemView } } },
      },
    });
    this.addHandler(spec, async (context) => {
      const result = await handle(context);
      return result instanceof Response ? result : context.c.json(result as object, status);
    });
  }

  /** Like `route`, but without an OpenAPI entry. */
  addHandler<Query extends z.ZodObject, Body extends z.ZodType>(
    spec: HandlerSpec<Query, Body>,
    handle: (context: RouteContext<z.output<Query>, z.output<Body>>) => Promise<Response>,
  ) {
    const method = METHODS.find((name) => spec[name]) ?? "get";
    const { query, body } = spec;
    this.app.on(method, spec[method] as string, async (c) => {
      if (method !== "get") this.assertSameSite(c);
      const actor = await this.authenticate(c);
      if (body) await limitBody(c, async () => {});
      c.header("Cache-Control", "no-store");
      c.header("X-Content-Type-Options", "nosniff");
      using reservation = new BodyReservation();
      return await handle({
        c,
        reservation,
        actor,
        user: actor.user,
        id: c.req.param("id") ?? "",
        query: (query && parseRequestInput(query, c.req.query())) as z.output<Query>,
        body: (body && parseRequestInput(body, await readJson(c, reservation))) as z.output<Body>,
      });
    });
  }
}
