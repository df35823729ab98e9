import { useState } from "react";
import type { EventView, RequestView, VersionView } from "../../../common/schemas/requests.js";
import { getRequestPath, useApiQuery } from "../api.js";
import { useFallbackInterval } from "../changes.js";

export const getRequestRoute = (id: string, suffix = "") => `/v1${getRequestPath(id)}${suffix}`;

/** Every change to a request adds an event, so only those are watched, and not arguments that can be a megabyte. */
export function useLiveRequest(id: string) {
  const events = useApiQuery<{ items: EventView[] }>(getRequestRoute(id, "/events"), {
    gcTime: 0,
    refetchInterval: useFallbackInterval(1000),
  });
  const items = events.data?.items ?? [];
  const request = useApiQuery<RequestView>(getRequestRoute(id), {
    revision: items.length,
    enabled: events.data !== undefined,
  });
  // A failed fetch must not unmount the page, whose state holds the acknowledged version.
  const [lastRequest, setLastRequest] = useState(request.data);
  if (request.data && request.data !== lastRequest) setLastRequest(request.data);
  return { data: lastRequest && { request: lastRequest, events: items }, error: events.error ?? request.error };
}

export const useVersions = ({ id, version }: RequestView) =>
  useApiQuery<{ items: VersionView[] }>(getRequestRoute(id, "/versions"), { revision: version });
