// A chat page on LangGraph's `useStream`. It imports nothing from Countersign.
import type { Message } from "@langchain/langgraph-sdk";
import { useStream } from "@langchain/langgraph-sdk/react";
import { type SubmitEvent, useEffect, useEffectEvent, useState } from "react";
import { createRoot } from "react-dom/client";
import { type Approval, ApprovalCard, type Decision } from "./approval.js";
import "./main.css";

type State = { messages: Message[] };

const POLL_INTERVAL_MS = 1000;

const getText = ({ content }: Message) =>
  typeof content === "string" ? content : content.map((part) => (part.type === "text" ? part.text : "")).join("");

function Chat({ apiKey }: { apiKey?: string }) {
  const [threadId, setThreadId] = useState(new URLSearchParams(location.search).get("thread"));
  const stream = useStream<State, { InterruptType: Approval }>({
    apiUrl: `${location.origin}/langgraph`,
    apiKey,
    assistantId: "chat",
    threadId,
    reconnectOnMount: true,
    onThreadId(id) {
      history.replaceState(null, "", `?thread=${id}`);
      setThreadId(id);
    },
  });
  const { client, messages, error } = stream;
  const isBusy = stream.isLoading || stream.isThreadLoading;
  const interrupt = stream.interrupts.find(({ value }) => value?.actionRequests);

  // `useStream` does not watch its thread, so the page joins the run that another user's decision starts.
  const joinMissedRun = useEffectEvent(async (id: string, signal: AbortSignal) => {
    const { status, values, interrupts } = await client.threads.get<State | null>(id, { signal });
    const hasOtherInterrupt = Object.values(interrupts).flat()[0]?.id !== interrupt?.id;
    if (status !== "busy" && !hasOtherInterrupt && (values?.messages?.length ?? 0) <= messages.length) return;
    const [run] = await client.runs.list(id, { limit: 1, signal });
    if (run && !signal.aborted) await stream.joinStream(run.run_id);
  });
  useEffect(() => {
    if (!threadId || isBusy) return;
    const controller = new AbortController();
    // The next poll retries a failed one.
    const timer = setInterval(() => joinMissedRun(threadId, controller.signal).catch(() => {}), POLL_INTERVAL_MS);
    return () => {
      clearInterval(timer);
      controller.abort();
    };
  }, [threadId, isBusy]);

  useEffect(() => {
    if (messages.length || interrupt?.id) scrollTo(0, document.body.scrollHeight);
  }, [messages.length, interrupt?.id]);

  function sendMessage(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const content = String(new FormData(event.currentTarget).get("message"));
    const message: Message = { id: crypto.randomUUID(), type: "human", content };
    event.currentTarget.reset();
    stream.submit({ messages: [message] }, { optimisticValues: { messages: [...messages, message] } });
  }

  /** The interrupt's id binds the decision to the displayed version. `null` leaves the other requests pending. */
  function sendDecision(requestIndex: number, decision: Decision) {
    const decisions = interrupt?.value?.actionRequests.map((_, index) => (index === requestIndex ? decision : null));
    stream.submit(null, { command: { resume: { [String(interrupt?.id)]: { decisions } } } });
  }

  return (
    <>
      <div role="log" aria-label="Messages" aria-busy={isBusy}>
        {messages
          .filter((message) => message.type !== "tool" && getText(message))
          .map((message) => (
            <article key={message.id} className={`message ${message.type}`}>
              {getText(message)}
            </article>
          ))}
      </div>
      {interrupt?.value?.actionRequests.map((request, index) => (
        <ApprovalCard
          key={`${interrupt.id} ${request.countersign.requestId}`}
          request={request}
          allowedDecisions={interrupt.value?.reviewConfigs[index]?.allowedDecisions ?? []}
          isDisabled={isBusy}
          onDecide={(decision) => sendDecision(index, decision)}
        />
      ))}
      {error instanceof Error && <p role="alert">{error.message}</p>}
      <form className="composer" onSubmit={sendMessage}>
        <label>
          Message <input name="message" autoComplete="off" required />
        </label>
        <button type="submit" className="button" disabled={isBusy}>
          Send
        </button>
      </form>
      <p className="aside">
        Try “Change my address to 9 Park Row, Leeds”, “Refund $5 of order 1046” or “Refund $64 of order 1041”.
      </p>
    </>
  );
}

const root = document.querySelector("main") as HTMLElement;
createRoot(root).render(<Chat apiKey={root.dataset.apiKey} />);
