// Derives the types of a service's input and state from its `graphs` option.
import type { Untyped } from "../nodes/common/types.js";
import type { Graph, GraphFactory } from "./runner/graph-factories.js";

export type GraphMap = Record<string, Graph | GraphFactory>;

type BuiltGraph<Source> = Source extends (config: never) => infer Built ? Awaited<Built> : Source;

/** What the graph's own `invoke` takes, except a `Command`. */
export type GraphInput<Source> =
  BuiltGraph<Source> extends { invoke(input: infer Input, config?: never): unknown }
    ? 0 extends 1 & Input
      ? Untyped
      : Input extends { lg_name: string }
        ? never
        : Input
    : Untyped;

/** What the graph's own `invoke` returns. */
export type GraphValues<Source> = 0 extends 1 & Source
  ? Untyped
  : BuiltGraph<Source> extends { invoke(input: never, config?: never): Promise<infer Values> }
    ? unknown extends Values
      ? Untyped
      : Values
    : Untyped;

type KeyOfAny<Union> = Union extends unknown ? keyof Union : never;
type ValueOfAny<Union, Key> = Union extends unknown ? Union[Key & keyof Union] : never;
type Merge<Union> = 0 extends 1 & Union
  ? Untyped
  : [Union] extends [object]
    ? { [Key in KeyOfAny<Union>]: ValueOfAny<Union, Key> }
    : Untyped;

/** A thread's id does not name its graph, so this has the keys of every graph's values. */
export type AnyGraphValues<Graphs> = Merge<{ [Name in keyof Graphs]: GraphValues<Graphs[Name]> }[keyof Graphs]>;

type GraphState<Source> = BuiltGraph<Source> extends { "~RunOutput": infer State } ? State : GraphValues<Source>;

/** Only the keys are checked, as a reducer may take another type than its channel holds. */
export type AnyGraphUpdate<Graphs> = {
  [Key in keyof Merge<{ [Name in keyof Graphs]: GraphState<Graphs[Name]> }[keyof Graphs]>]?: unknown;
};
