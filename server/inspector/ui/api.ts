import { QueryCache, QueryClient, type UseQueryOptions, useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useSyncExternalStore } from "react";
import type { CurrentUser } from "../../common/schemas/accounts.js";
import type { ProblemView } from "../../common/schemas/common.js";

/** The service's base URL, including any path prefix. Every script is served from its `assets/`. */
export const BASE_URL = new URL(/* @vite-ignore */ "..", import.meta.url);

/** Whether users sign in with the built-in accounts. */
export const HAS_BUILT_IN_IDENTITY = document.documentElement.dataset.identity === "built-in";

export class ApiError extends Error {
  /** 0 if there was no response. */
  readonly status: number;
  readonly code: string | undefined;
  readonly remedy: string;

  constructor({ status = 0, code, detail, remedy = "" }: Partial<ProblemView>) {
    super(detail);
    this.status = status;
    this.code = code;
    this.remedy = remedy;
  }

  /** Whether a retry would fail too. */
  get isPermanent() {
    return this.status >= 400 && this.status < 500;
  }
}

export type Query = Record<string, string | number | boolean | null | undefined>;

/** Appends the entries of `query` that have a value to `path`. */
export function appendQuery(path: string, query: Query) {
  const params = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return params.length ? `${path}?${new URLSearchParams(params)}` : path;
}

export const resolveUrl = (path: string) => new URL(`.${path}`, BASE_URL).href;

const CURRENT_USER_PATH = "/v1/me";

/** Errors after which the session must be read again. */
const SESSION_ERROR_CODES = ["user_changed", "password_change_required"];

let tabUserId: string | undefined;
/** The first user that this tab displayed. Tabs share a session cookie, so every request states whom it acts for. */
export const getTabUserId = () => tabUserId;

let clockOffsetMs = 0;
/** The browser's clock, corrected by the service's. */
export const getServiceTime = () => Date.now() + clockOffsetMs;

function updateClockOffset({ headers }: Response) {
  const offsetMs = Date.parse(headers.get("date") ?? "") - Date.now();
  // The header has a resolution of one second, and is as old as the response's latency.
  clockOffsetMs = Math.abs(offsetMs) > 5000 ? offsetMs : 0;
}

async function sendRequest<Data>(path: string, init: RequestInit): Promise<Data> {
  const headers = new Headers(init.headers);
  if (tabUserId !== undefined && path !== CURRENT_USER_PATH && !/^\/(auth|v1)\/sign-in/.test(path)) {
    headers.set("Countersign-User", encodeURIComponent(tabUserId));
  }
  const response = await fetch(resolveUrl(path), {
    ...init,
    headers,
    signal: AbortSignal.timeout(init.method ? 120_000 : 30_000),
  }).catch(() => {
    const remedy = init.method ? "The request may have been processed. This page will show the result." : "";
    throw new ApiError({ detail: "The service cannot be reached.", remedy });
  });
  const body = await response.json().catch(() => undefined);
  updateClockOffset(response);
  if (response.ok && body) {
    if (path === CURRENT_USER_PATH) tabUserId ??= body.id;
    return body;
  }
  const { status } = response;
  throw new ApiError({
    detail: `The response had status ${status}, and did not come from the service.`,
    ...body,
    status,
  });
}

export const get = <Data>(path: string) => sendRequest<Data>(path, {});

export const post = <Data>(path: string, body: unknown = {}) =>
  sendRequest<Data>(path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });

declare module "@tanstack/react-query" {
  interface Register {
    defaultError: ApiError;
  }
}

export const queryClient: QueryClient = new QueryClient({
  queryCache: new QueryCache({
    onError(error, { queryKey }) {
      const isSessionError = error.status === 401 || SESSION_ERROR_CODES.includes(error.code ?? "");
      if (isSessionError && queryKey[0] !== CURRENT_USER_PATH)
        void queryClient.invalidateQueries({ queryKey: [CURRENT_USER_PATH] });
    },
  }),
  defaultOptions: {
    queries: {
      networkMode: "always",
      refetchOnReconnect: true,
      retry: false,
      // The default copies a response key by key, and would lose an argument that is named `__proto__`.
      structuralSharing: (previous, next) => (JSON.stringify(previous) === JSON.stringify(next) ? previous : next),
      refetchInterval: ({ state }) => (state.error && !state.error.isPermanent ? 2000 : false),
    },
    // A decision made offline must fail immediately, and not be queued until the client reconnects.
    mutations: { networkMode: "always" },
  },
});

/** GETs `path`. Refetches when `revision` changes, and keeps the previous data until then. */
export function useApiQuery<Data>(
  path: string,
  { revision, ...options }: Omit<UseQueryOptions<Data>, "queryKey"> & { revision?: unknown } = {},
) {
  return useQuery<Data>({
    queryKey: [path, revision],
    queryFn: () => get<Data>(path),
    placeholderData: (previous, query) => (query?.queryKey[0] === path ? previous : undefined),
    ...(revision !== undefined && { gcTime: 0 }),
    ...options,
  });
}

const cache = queryClient.getQueryCache();
const onCacheChange = (listener: () => void) => cache.subscribe(() => queueMicrotask(listener));
const isOffline = () => cache.findAll({ type: "active" }).some(({ state }) => state.error && !state.error.isPermanent);

export const useOffline = () => useSyncExternalStore(onCacheChange, isOffline);

/** POSTs to `path`, and then invalidates every query, also after an error. */
export function useApiMutation<Data, Body = object>(path: string, onSuccess?: (data: Data) => void) {
  const mutation = useMutation({
    mutationFn: (body: Body) => post<Data>(path, body),
    onSuccess,
    onSettled: () => queryClient.invalidateQueries(),
  });
  // An error that an outage caused ends with that outage.
  const offline = useOffline();
  const wasOffline = useRef(offline);
  useEffect(() => {
    if (wasOffline.current && !offline && mutation.error?.isPermanent === false) mutation.reset();
    wasOffline.current = offline;
  });
  return mutation;
}

export const useCurrentUser = () => useApiQuery<CurrentUser>(CURRENT_USER_PATH, { staleTime: 30_000 });

export const getRequestPath = (id: string) => `/requests/${encodeURIComponent(id)}`;
export const getThreadPath = (id: string) => `/threads/${encodeURIComponent(id)}`;
