import { useEffect, useState, useSyncExternalStore } from "react";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { queryClient, resolveUrl } from "../api.js";
import { getOwnProperty } from "../format.js";
import { getMessageText } from "./entries.js";
import { getThreadRoute } from "./queries.js";

function subscribeToVisibility(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

/** The text that the model has streamed in the current run, by message id. */
export function useStreamedMessages({ id, status, can }: ThreadView): Map<string, string> {
  const [texts, setTexts] = useState(new Map<string, string>());
  // A browser has six connections for each host, so a hidden tab holds none.
  const isVisible = useSyncExternalStore(subscribeToVisibility, () => !document.hidden);
  const isEnabled = isVisible && can.inspect && (status === "running" || status === "waiting");
  useEffect(() => {
    if (!isEnabled) return;
    const source = new EventSource(resolveUrl(getThreadRoute(id, "/stream?mode=messages")));
    const clearTexts = () => setTexts(new Map());
    const refetchThread = () => queryClient.invalidateQueries({ queryKey: [getThreadRoute(id)] });
    source.addEventListener("messages", ({ data }) => {
      const [message] = JSON.parse(data);
      const text = getMessageText(message.content);
      if (getOwnProperty(message, "type") !== "ai" || !text) return;
      setTexts((previous) => new Map(previous).set(message.id, (previous.get(message.id) ?? "") + text));
    });
    source.addEventListener("start", refetchThread);
    source.addEventListener("restart", clearTexts);
    source.addEventListener("end", () => refetchThread().then(clearTexts));
    source.addEventListener("close", () => source.close());
    return () => {
      source.close();
      clearTexts();
    };
  }, [id, isEnabled]);
  return texts;
}
