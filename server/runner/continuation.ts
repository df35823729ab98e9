import { BaseMessage } from "@langchain/core/messages";
import type { Untyped } from "../../nodes/common/types.js";
import type { UntrackedValues } from "../../nodes/execution/langgraph/untracked-values.js";

/**
 * What a run passes in memory to the run that follows it at once, as after a call that the policy allows. The graph and
 * its subscribers then observe one uninterrupted run.
 */
export class Continuation {
  readonly untrackedValues: UntrackedValues;
  readonly #pausedNamespaces = new Set<string>();
  readonly #earlierMessageIds = new Set<string>();
  /** The namespaces that this run resumes, until each has emitted its values. */
  readonly #resumedNamespaces: Set<string> | undefined;

  constructor(previous?: Continuation) {
    this.untrackedValues = previous?.untrackedValues ?? new Map();
    this.#resumedNamespaces = previous ? previous.#pausedNamespaces : undefined;
  }

  recordPause(namespace: string[]) {
    this.#pausedNamespaces.add(namespace.join("|"));
  }

  /** Whether the previous run emitted this chunk: a resumed graph repeats its values, updates and messages. */
  isRepeatedChunk(namespace: string[], mode: string, payload: Untyped): boolean {
    if (!this.#resumedNamespaces) return false;
    if (mode === "updates") return payload.__metadata__?.cached === true;
    if (mode === "messages") return this.#earlierMessageIds.has(payload[0].id);
    if (mode !== "values" || !this.#resumedNamespaces.delete(namespace.join("|"))) return false;
    const messages = Object.values(payload ?? {})
      .flat()
      .filter(BaseMessage.isInstance);
    for (const { id } of messages) if (id) this.#earlierMessageIds.add(id);
    return true;
  }
}
