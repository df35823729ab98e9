// The queries of the thread page. Only the thread is polled: its other queries are refetched when it changes.
import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import type { OperationView } from "../../../common/schemas/audit.js";
import type { GraphView, StepsView } from "../../../common/schemas/inspector.js";
import type { StateView, ThreadView } from "../../../common/schemas/threads.js";
import { appendQuery, get, getThreadPath, queryClient, useApiQuery } from "../api.js";

export const getThreadRoute = (id: string, suffix = "") => `/v1${getThreadPath(id)}${suffix}`;

export const getPollInterval = (thread?: ThreadView) =>
  thread?.status === "running" ? 1000 : thread?.status === "done" ? 10_000 : 2000;

const getDetailKey = (id: string, ...parts: string[]) => [getThreadRoute(id, "/"), ...parts];

export function useThread(id: string) {
  const query = useApiQuery<ThreadView>(getThreadRoute(id), {
    refetchInterval: ({ state }) => getPollInterval(state.data),
  });
  // A running thread adds checkpoints that need not change its view.
  const revision = query.data?.status === "running" ? query.dataUpdatedAt : query.data;
  const previousRevision = useRef(revision);
  useEffect(() => {
    if (previousRevision.current && previousRevision.current !== revision) {
      void queryClient.invalidateQueries(
        { queryKey: getDetailKey(id) },
        { cancelRefetch: typeof revision !== "number" },
      );
    }
    previousRevision.current = revision;
  }, [id, revision]);
  return query;
}

export const useGraph = (id: string) => useApiQuery<GraphView>(getThreadRoute(id, "/graph"), { staleTime: Infinity });

export function useSteps(id: string, checkpointNs = "") {
  return useInfiniteQuery({
    queryKey: getDetailKey(id, "steps", checkpointNs),
    queryFn: ({ pageParam: cursor }) =>
      get<StepsView>(appendQuery(getThreadRoute(id, "/steps"), { checkpointNs, cursor })),
    initialPageParam: null as string | null,
    getNextPageParam: ({ cursor }) => cursor,
    select: ({ pages }) => ({ steps: pages.flatMap(({ items }) => items), openTasks: pages[0]?.openTasks ?? [] }),
  });
}

/** Without `checkpointId`, the latest state and that of its subgraphs. */
export function useThreadState(thread: ThreadView, { checkpointId = "", checkpointNs = "", enabled = true } = {}) {
  const query = { checkpointId, checkpointNs, subgraphs: !checkpointId };
  return useQuery({
    queryKey: getDetailKey(thread.id, "state", checkpointNs, checkpointId),
    queryFn: () => get<StateView>(appendQuery(getThreadRoute(thread.id, "/state"), query)),
    enabled: enabled && thread.can.inspect,
  });
}

export function useOperations(id: string) {
  return useQuery({
    queryKey: getDetailKey(id, "events"),
    queryFn: async () => (await get<{ items: OperationView[] }>(getThreadRoute(id, "/events"))).items,
    // Forking a thread does not change it.
    refetchInterval: 10_000,
  });
}

/** Requests the tokens of the run that a command starts. */
export const getStreamRequest = ({ can }: ThreadView) => (can.inspect ? { stream: { modes: ["messages"] } } : {});
