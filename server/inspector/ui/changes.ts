// The tab's event stream, which tells it when to read requests again.
import { useEffect, useSyncExternalStore } from "react";
import { type ApiError, queryClient, resolveUrl } from "./api.js";

/** Each connection authenticates again, and begins by reading everything. */
const STREAM_PATH = "/v1/changes/stream?wait=60";
/** After a response that is not a stream, `EventSource` does not reconnect by itself. */
const REOPEN_MS = 5000;
const MIN_LIST_INTERVAL_MS = 2000;

const listeners = new Set<() => void>();
let isConnected = false;

function setConnected(value: boolean) {
  isConnected = value;
  for (const listener of listeners) listener();
}

function subscribeToConnection(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

/** A `refetchInterval` for data that the stream covers: it polls only without the stream, or after an error. */
export function useFallbackInterval(intervalMs: number) {
  const isLive = useSyncExternalStore(subscribeToConnection, () => isConnected);
  return ({ state }: { state: { error: ApiError | null } }) => (isLive && !state.error ? false : intervalMs);
}

async function refetchPaths(matches: (path: string) => boolean) {
  const predicate = ({ queryKey }: { queryKey: readonly unknown[] }) => matches(String(queryKey[0]));
  // A response that is under way may predate the change.
  await queryClient.refetchQueries({ predicate, fetchStatus: "fetching" }, { cancelRefetch: false });
  await queryClient.invalidateQueries({ predicate }, { cancelRefetch: false });
}

let areListsStale = false;
let isRefetchingLists = false;

async function refetchLists() {
  areListsStale = true;
  if (isRefetchingLists) return;
  isRefetchingLists = true;
  while (areListsStale) {
    areListsStale = false;
    await refetchPaths((path) => path === "/v1/inbox");
    await new Promise((resolve) => setTimeout(resolve, MIN_LIST_INTERVAL_MS));
  }
  isRefetchingLists = false;
}

function handleMessage({ data }: MessageEvent<string>) {
  setConnected(true);
  const { requestIds }: { requestIds: string[] | null } = JSON.parse(data);
  void refetchLists();
  void refetchPaths((path) => path.endsWith("/events") && (requestIds?.some((id) => path.includes(id)) ?? true));
}

/** Keeps the stream open while the tab is visible, because a browser allows only six connections to a host. */
export function useChangeStream(isEnabled: boolean) {
  useEffect(() => {
    if (!isEnabled) return;
    let source: EventSource | undefined;
    function closeSource() {
      source?.close();
      setConnected(false);
    }
    function updateSource() {
      if (document.hidden) return closeSource();
      if (source && source.readyState !== EventSource.CLOSED) return;
      source = new EventSource(resolveUrl(STREAM_PATH));
      source.onmessage = handleMessage;
      source.onerror = () => setConnected(false);
    }
    updateSource();
    const timer = setInterval(updateSource, REOPEN_MS);
    document.addEventListener("visibilitychange", updateSource);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", updateSource);
      closeSource();
    };
  }, [isEnabled]);
}
