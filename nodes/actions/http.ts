import { z } from "zod";
import { InvalidArguments } from "../common/errors.js";
import { createHttpError, type HttpResponse, isSuccess, parseHttpUrl, sendHttpRequest } from "../common/http-client.js";
import { MB } from "../common/json.js";
import { type Duration, durationSchema, functionSchema, parseOptions } from "../common/options.js";
import { type ActionOptions, type CallInfo, defineAction, type ExecuteInfo } from "../execution/action.js";
import {
  type CommonOptions,
  commonOptions,
  getProviderTimeoutMs,
  runBeforeEffect,
  secretSchema,
  singleLineText,
  wellFormedText,
  withDefaults,
} from "./common.js";

const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] as const;
type Method = (typeof METHODS)[number];

/** The allowlist of request headers. Others could change the method, the host or the caller's identity. */
const ALLOWED_HEADERS = ["accept", "content-type", "if-match", "if-none-match", "user-agent"];

/** The resolved request, which is displayed, evaluated by the policy and sent. */
export interface HttpArgs {
  method: Method;
  url: string;
  headers: Record<string, string>;
  body?: string;
}
type HttpInput = Pick<HttpArgs, "method" | "url"> & { headers?: Record<string, string>; body?: unknown };
type SecretHeaders = Record<string, string>;

export interface HttpRequestOptions
  extends CommonOptions<HttpInput, HttpArgs>,
    Pick<ActionOptions<HttpInput, HttpArgs>, "reconcile"> {
  /** Such as `https://api.example.com`. Scheme, host and port must all match. */
  origins: readonly string[];
  /** Default: GET, HEAD, POST, PUT, PATCH and DELETE. */
  methods?: readonly Method[];
  /** Additional headers that a call may set. */
  allowHeaders?: readonly string[];
  /** Added at execution, and never displayed or stored. With several origins, it must be a function of the origin. */
  secretHeaders?:
    | SecretHeaders
    | ((origin: string, info: CallInfo) => SecretHeaders | undefined | Promise<SecretHeaders | undefined>);
  /** The server deduplicates requests with one key for `window`. Default header: `Idempotency-Key`. */
  idempotent?: { window: Duration; header?: string };
  /** A longer response body is truncated. Default and maximum: 1 MB. */
  maxResponseBytes?: number;
}

const headerName = z
  .string()
  .regex(/^[\w-]+$/, "is not a valid header name")
  .toLowerCase()
  .refine((name) => !/^(host|content-length|transfer-encoding|connection|upgrade)$/.test(name), "cannot be set");
const secrets = z.record(headerName, secretSchema);

const origin = z.string().transform((text, context) => {
  const url = parseHttpUrl(text);
  if (url && url.href === `${url.origin}/` && !url.host.includes("*")) return url.origin;
  context.addIssue("expected only a scheme, host and port, such as https://api.example.com");
  return z.NEVER;
});

const httpOptions = commonOptions
  .extend({
    origins: z.array(origin).min(1),
    methods: z
      .array(z.enum(METHODS))
      .min(1)
      .default([...METHODS]),
    allowHeaders: z.array(headerName).default([]),
    secretHeaders: z.unknown().optional(),
    idempotent: z.strictObject({ window: durationSchema, header: headerName.default("idempotency-key") }).optional(),
    reconcile: functionSchema().optional(),
    maxResponseBytes: z.int().min(1).max(MB).default(MB),
  })
  .refine(({ origins, secretHeaders }) => origins.length < 2 || typeof secretHeaders !== "object", {
    path: ["secretHeaders"],
    error: "with several origins it must be a function of the origin, or each would get the others' secrets",
  });

const parseSecretHeaders = (input: unknown) => parseOptions("httpRequest() secretHeaders", secrets, input ?? {});

/** An edit returns a JSON body as text, which must keep its content type. */
function isJsonText(text = "") {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** Makes one HTTP request to a listed origin. */
export function httpRequest(options: HttpRequestOptions) {
  const settings = parseOptions("httpRequest()", httpOptions, options);
  const { origins, methods, idempotent } = settings;
  const { secretHeaders } = options;
  if (typeof secretHeaders !== "function") parseSecretHeaders(secretHeaders);
  const allowed = [...ALLOWED_HEADERS, ...settings.allowHeaders];

  function parseTargetUrl({ method, url: text }: HttpInput): URL {
    const url = parseHttpUrl(text);
    if (!url || !origins.includes(url.origin)) {
      throw new InvalidArguments(`url must be at ${origins.join(" or ")}, with no user name or password`);
    }
    if (!methods.includes(method)) throw new InvalidArguments(`method must be ${methods.join(" or ")}`);
    url.hash = "";
    return url;
  }

  function resolveRequest(input: HttpInput): HttpArgs {
    const { method, body = null } = input;
    const bodiless = method === "GET" || method === "HEAD";
    if (body !== null && bodiless) throw new InvalidArguments(`A ${method} request has no body`);
    const isJson = body !== null && typeof body !== "string";
    const text = isJson ? JSON.stringify(body) : (body ?? undefined);
    const headers: HttpArgs["headers"] = { "user-agent": "countersign" };
    if (isJson || isJsonText(text)) headers["content-type"] = "application/json";
    for (const [name, value] of Object.entries(input.headers ?? {})) {
      if (!allowed.includes(name.toLowerCase())) {
        throw new InvalidArguments(`headers.${name} cannot be set. A call may set: ${allowed.join(", ")}`);
      }
      headers[name.toLowerCase()] = value.trim();
    }
    return { method, url: parseTargetUrl(input).href, headers, body: text };
  }

  async function sendRequest(args: HttpArgs, info: ExecuteInfo): Promise<HttpResponse> {
    // A deployment may have removed the origin from `origins` since the approval.
    const url = await runBeforeEffect(() => parseTargetUrl(args));
    const resolvedSecrets = await runBeforeEffect(async () =>
      parseSecretHeaders(typeof secretHeaders === "function" ? await secretHeaders(url.origin, info) : secretHeaders),
    );
    const response = await sendHttpRequest({
      ...args,
      url,
      headers: { ...args.headers, ...(idempotent && { [idempotent.header]: info.idempotencyKey }) },
      secretHeaders: resolvedSecrets,
      maxBytes: settings.maxResponseBytes,
      connectMs: getProviderTimeoutMs(options),
      signal: info.signal,
    });
    if (isSuccess(response) || response.status === 304) return response;
    throw createHttpError(response, { keyed: Boolean(idempotent) });
  }

  return defineAction({
    ...withDefaults(options, {
      name: "http_request",
      description: `Make an HTTP request to ${origins.join(" or ")}. Credentials are added for you.`,
      // A URL can exfiltrate data and a GET can have side effects, so no method defaults to `read`.
      tier: ({ method }) => (method === "DELETE" ? "delete" : "modify"),
    }),
    schema: z.strictObject({
      method: z.preprocess((name: string) => (typeof name === "string" ? name.toUpperCase() : name), z.enum(methods)),
      url: singleLineText.max(16_000),
      headers: z.record(z.string(), z.string().regex(/^[ -~]*$/, "must be one line of printable ASCII")).optional(),
      body: z
        .unknown()
        .refine(
          (body) => typeof body !== "string" || wellFormedText.safeParse(body).success,
          "contains a lone surrogate",
        )
        .optional()
        .describe("Text is sent as it is, and anything else as JSON"),
    }),
    resolve: resolveRequest,
    display: (args) => {
      const { host, pathname } = new URL(args.url);
      return { title: `${args.method} ${host}${pathname}`, verb: "send", view: { kind: "http", ...args } };
    },
    execute: sendRequest,
    reconcile: options.reconcile,
    idempotent: idempotent && { window: idempotent.window },
  });
}
