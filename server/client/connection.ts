// The client's HTTP transport: timeouts, error mapping and retries.

import { computeBackoffMs } from "../../nodes/common/backoff.js";
import type { ErrorCode } from "../../nodes/common/error-codes.js";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { formatUnexpectedResponse } from "./protocol.js";

export interface ClientOptions {
  /** The base URL of the service, including any path prefix. */
  url: string;
  /** Sent as `Authorization: Bearer`. */
  key?: string;
  /** Extra request headers, such as those of a custom `identity`. */
  headers?: Record<string, string>;
  /** For how many seconds an idempotent request is retried. Default: 60. */
  retryFor?: number;
  fetch?: typeof fetch;
}

export interface RequestOptions {
  query?: object;
  /** If set, the method is POST. */
  body?: object;
  headers?: Record<string, string>;
  /** Marks a POST as safe to retry. */
  idempotent?: boolean;
  /** The long-poll duration in seconds, which is added to the timeout. */
  wait?: number;
  retryFor?: number;
  signal?: AbortSignal;
}

const TIMEOUT_SECONDS = 30;
/** The service writes to a stream at least every 30 seconds. */
const STREAM_IDLE_TIMEOUT_MS = 45_000;
/** These reset the retry deadline: a `read` action can run for as long as its own timeout. */
const IN_PROGRESS_CODES: ErrorCode[] = ["in_progress", "not_ready"];
const TRANSIENT_CODES: ErrorCode[] = [
  ...IN_PROGRESS_CODES,
  "unreachable",
  "rate_limited",
  "database_unavailable",
  "overloaded",
  "closed",
];

/** Returns whether a retry may succeed. */
export const isTransientError = (error: unknown) => error instanceof Problem && TRANSIENT_CODES.includes(error.code);

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const onAbort = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => resolve(signal?.removeEventListener("abort", onAbort)), Math.max(0, ms));
    signal?.addEventListener("abort", onAbort, { once: true });
  });
}

/** `JSON.stringify` would send `null` for NaN and `{}` for a Map, and a person would then approve that. */
function rejectLossyJson(key: string, value: unknown) {
  const isLossy = typeof value === "number" ? !Number.isFinite(value) : value instanceof Map || value instanceof Set;
  if (!isLossy && typeof value !== "bigint") return value;
  const detail = `The value of ${JSON.stringify(key)} is not plain JSON.`;
  throw new Problem("invalid_arguments", {
    status: 400,
    detail,
    remedy: "Pass it as a string, an array or an object.",
  });
}

export class Connection {
  readonly #baseUrl: string;
  readonly #headers: Record<string, string>;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    const [urlText, key] = [String(options.url).trim(), options.key?.trim()];
    const url = /^https?:\/\//i.test(urlText) && URL.canParse(urlText) ? new URL(urlText) : undefined;
    // The message omits both values: either may be a secret passed as the wrong option.
    if (!url || url.username || url.password || (key !== undefined && !/^[!-~]+$/.test(key))) {
      throw new Problem("invalid_option", {
        detail: "createClient: `url` must be an http(s) URL without credentials, and `key` an API key.",
        remedy: 'Pass them as { url: "http://127.0.0.1:4000", key }.',
      });
    }
    this.#baseUrl = url.origin + url.pathname.replace(/\/+$/, "");
    this.#headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
    this.#options = options;
  }

  requestJson<T>(path: string, options: RequestOptions): Promise<T> {
    return this.#withRetries(path, options, async (body) => {
      const timeoutSignal = AbortSignal.timeout(Math.ceil((TIMEOUT_SECONDS + (options.wait ?? 0)) * 1000));
      const response = await this.#fetch(path, options, body, timeoutSignal);
      const payload = tryParseJson(await response.text());
      if (response.ok && payload) return payload;
      throw this.#toResponseError(response, payload);
    });
  }

  /** Returns the body of an event stream, which is aborted after `STREAM_IDLE_TIMEOUT_MS` without data. */
  openStream(path: string, options: RequestOptions): Promise<ReadableStream<Uint8Array<ArrayBuffer>>> {
    return this.#withRetries(path, options, async () => {
      const idleController = new AbortController();
      let timer: ReturnType<typeof setTimeout> | undefined;
      const withIdleTimeout = async <T>(promise: Promise<T>) => {
        timer = setTimeout(() => idleController.abort(), STREAM_IDLE_TIMEOUT_MS);
        return promise.finally(() => clearTimeout(timer));
      };
      const response = await withIdleTimeout(this.#fetch(path, options, undefined, idleController.signal));
      if (!response.body || !response.headers.get("content-type")?.startsWith("text/event-stream")) {
        throw this.#toResponseError(response, tryParseJson(await withIdleTimeout(response.text())));
      }
      const reader = response.body.getReader();
      return new ReadableStream({
        async pull(controller) {
          const { value } = await withIdleTimeout(reader.read());
          if (value) controller.enqueue(value);
          else controller.close();
        },
        cancel: (reason) => reader.cancel(reason),
      });
    });
  }

  #fetch(
    path: string,
    { query = {}, headers, signal }: RequestOptions,
    body: string | undefined,
    timeoutSignal: AbortSignal,
  ) {
    const parameters = Object.entries(query).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, `${value}`]],
    );
    const { fetch = globalThis.fetch } = this.#options;
    return fetch(`${this.#baseUrl}${path}${parameters.length ? `?${new URLSearchParams(parameters)}` : ""}`, {
      ...{ method: body ? "POST" : "GET", body, redirect: "manual" },
      headers: { ...this.#headers, ...this.#options.headers, ...headers },
      signal: signal ? AbortSignal.any([signal, timeoutSignal]) : timeoutSignal,
    });
  }

  #toResponseError({ status }: Response, payload: Record<string, unknown> = {}): Error {
    const { code, detail, remedy, type: _type, title: _title, status: _status, ...extra } = payload;
    if (typeof code === "string" && typeof detail === "string" && typeof remedy === "string") {
      return new Problem(code as ErrorCode, { status, detail, remedy, extra });
    }
    if (status === 429 || status >= 502) return new Error(`a proxy returned HTTP ${status}`);
    const message = formatUnexpectedResponse(this.#baseUrl, status);
    return new Problem("unexpected_answer", { status, detail: message, remedy: "Check the URL." });
  }

  async #withRetries<T>(
    path: string,
    options: RequestOptions,
    attempt: (body: string | undefined) => Promise<T>,
  ): Promise<T> {
    const { signal, idempotent = !options.body, retryFor = this.#options.retryFor ?? 60 } = options;
    const body = JSON.stringify(options.body, rejectLossyJson);
    // Throws on an invalid header, which would otherwise be retried as a network error.
    new Headers({ ...this.#options.headers, ...options.headers });
    let deadline = Date.now() + retryFor * 1000;
    for (let retryCount = 0; ; retryCount++) {
      try {
        return await attempt(body);
      } catch (error) {
        signal?.throwIfAborted();
        const problem = error instanceof Problem ? error : this.#createUnreachableError(error, path, options);
        if (IN_PROGRESS_CODES.includes(problem.code)) deadline = Date.now() + retryFor * 1000;
        const delay =
          Number(problem.extra.retryAfter) * 1000 || computeBackoffMs(retryCount, 100, 4000) * (0.5 + Math.random());
        if (!idempotent || !isTransientError(problem) || Date.now() + delay > deadline) throw problem;
        await sleep(delay, signal);
      }
    }
  }

  #createUnreachableError(cause: unknown, path: string, { body, idempotent, headers }: RequestOptions) {
    const idempotencyKey = headers?.["idempotency-key"];
    const retryAdvice = idempotencyKey ? `Retry with the idempotencyKey ${idempotencyKey}.` : "It is safe to retry.";
    return new Problem("unreachable", {
      status: 503,
      detail: `${this.#baseUrl} did not respond: ${getErrorMessage((cause as Error).cause ?? cause)}.`,
      remedy: body
        ? `POST ${path} may have been processed. ${idempotent ? retryAdvice : "Read the current state before retrying."}`
        : "Check the URL, and that the service is running.",
      extra: { idempotencyKey },
      cause,
    });
  }
}

function tryParseJson(text: string) {
  try {
    return JSON.parse(text) ?? undefined;
  } catch {
    return undefined;
  }
}
