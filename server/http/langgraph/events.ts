// Translates the events of `StreamService` into those of LangGraph's runs protocol.
import { type BaseMessage, BaseMessageChunk } from "@langchain/core/messages";
import { INTERRUPT, isInterrupted } from "@langchain/langgraph";
import type { SSEMessage } from "hono/streaming";
import { isPause } from "../../../nodes/gate.js";
import type { RunStreamMode } from "../../common/schemas/langgraph.js";
import type { StreamEvent } from "../../common/schemas/streams.js";
import type { Interrupt } from "../../services/chat/interrupt-service.js";
import { RUN_STATUSES, toError, toJson } from "./serialize.js";

type Chunk = Extract<StreamEvent, { type: "chunk" }>;

export const createEvent = (event: string, data: unknown, id?: string): SSEMessage => ({
  event,
  data: toJson(data),
  id,
});

export const listInterruptModes = (modes: RunStreamMode[]) =>
  (["updates", "values"] as const).filter((mode) => modes.includes(mode));

export const createInterruptEvents = (modes: RunStreamMode[], interrupts: Interrupt[]) =>
  interrupts.length ? listInterruptModes(modes).map((mode) => createEvent(mode, { [INTERRUPT]: interrupts })) : [];

/** Translates one connection's events. `serveApproval` returns the caller's interrupt for the pending requests. */
export class EventTranslator {
  /** For the mode `messages`, whose every event has the whole message so far. */
  readonly #partialMessages = new Map<string | undefined, BaseMessageChunk>();

  constructor(
    private readonly modes: RunStreamMode[],
    private readonly serveApproval: (runId: string) => Promise<Interrupt[]>,
  ) {}

  /** Only the last result has the event's id, so that a client that reconnects before it receives all of them. */
  async translate(event: StreamEvent): Promise<SSEMessage[]> {
    const messages = event.type === "chunk" ? this.#translateChunk(event) : await this.#translateLifecycle(event);
    return messages.map((message, index) => (index === messages.length - 1 ? { ...message, id: event.id } : message));
  }

  async #translateLifecycle(event: Exclude<StreamEvent, Chunk>) {
    const run_id = event.runId;
    this.#partialMessages.clear();
    if (event.type !== "end") {
      return [createEvent("metadata", { run_id, attempt: event.type === "restart" ? event.attempt : 1 })];
    }
    const isServed = event.status === "interrupted" && listInterruptModes(this.modes).length > 0;
    return [
      ...createInterruptEvents(this.modes, isServed ? await this.serveApproval(run_id) : []),
      ...(event.status === "error" ? [createEvent("error", toError(event.error))] : []),
      createEvent("end", { run_id, status: RUN_STATUSES[event.status] }),
    ];
  }

  #translateChunk({ mode, namespace, data }: Chunk): SSEMessage[] {
    const name = [mode, ...namespace].join("|");
    if (mode === "messages") {
      return [
        ...(this.modes.includes("messages-tuple") ? [createEvent(name, data)] : []),
        ...(this.modes.includes("messages") ? this.#accumulateMessage(data as [BaseMessage, unknown]) : []),
      ];
    }
    if (mode === "custom" || !isInterrupted(data) || !data[INTERRUPT].length) return [createEvent(name, data)];
    const own = data[INTERRUPT].filter(({ value }) => !isPause(value));
    return own.length ? [createEvent(name, { ...data, [INTERRUPT]: own })] : [];
  }

  #accumulateMessage([message, metadata]: [BaseMessage, unknown]) {
    if (!BaseMessageChunk.isInstance(message)) return [createEvent("messages/complete", [message])];
    const previous = this.#partialMessages.get(message.id);
    const partial = previous?.concat(message) ?? message;
    this.#partialMessages.set(message.id, partial);
    return [
      ...(previous ? [] : [createEvent("messages/metadata", { [String(message.id)]: { metadata } })]),
      createEvent("messages/partial", [partial]),
    ];
  }
}
