// Lets `gated` infer the state of the graph to which it is added.
import type { Runnable } from "@langchain/core/runnables";
import type { Untyped } from "../nodes/common/types.js";

/** Exists only in types. */
interface GraphTypes<State, Update, GraphUpdate> {
  "~graphTypes": { state: State; update: Update; graphUpdate: GraphUpdate };
}

export type GatedRunnable<State, Update, GraphUpdate> = Runnable<State, Update> &
  Partial<GraphTypes<State, Update, GraphUpdate>>;

type UnknownKeys<Update, GraphUpdate> = 0 extends 1 & Update
  ? never
  : Update extends { lg_name: string }
    ? never
    : Update extends object
      ? Exclude<keyof Update, keyof GraphUpdate>
      : never;

/** TypeScript checks no excess keys in a callback's result, so this requires an impossible member if there is one. */
export type WithKnownKeys<Update, GraphUpdate> = [UnknownKeys<Update, GraphUpdate>] extends [never]
  ? unknown
  : { keyNotInState: UnknownKeys<Update, GraphUpdate> };

declare module "@langchain/langgraph" {
  interface StateGraph<SD, S, U, N, I, O, C, NodeReturnType, InterruptType, WriterType> {
    /**
     * No argument matches this overload. It is tried first, and so gives a nested `gated` call the graph's types,
     * which LangGraph's overloads do not, as they infer them from the node.
     */
    addNode(
      key: string,
      node: GraphTypes<S, U, U> & ((state: S, runtime: Untyped) => unknown),
      options?: unknown,
    ): StateGraph<SD, S, U, string, I, O, C>;
  }
}
