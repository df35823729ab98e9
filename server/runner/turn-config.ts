// The config that a caller passes for one turn: JSON values in the thread's state, and the rest in this process.
import type { RunnableConfig } from "@langchain/core/runnables";
import { isPlainObject, LIMITS, toPlainJson } from "../../nodes/common/json.js";
import type { ThreadState, TurnConfig } from "../store/types.js";

/** The part of a turn's config that cannot be stored. */
export interface LocalConfig extends Pick<RunnableConfig, "callbacks" | "signal"> {
  id: string;
}

/** Bounds the entries of turns that stay paused, or that end on another replica. */
const MAX_LOCAL_CONFIGS = 10_000;

/** Copies the config fields of a request body. Returns undefined if it has none. */
export function parseTurnConfig(body: TurnConfig): TurnConfig | undefined {
  const { configurable, context, metadata, tags, runName, recursionLimit, localId } = body;
  const config = { configurable, context, metadata, tags, runName, recursionLimit, localId };
  const hasValue = Object.values(config).some((value) => value !== undefined);
  return hasValue ? (toPlainJson(config, "config", LIMITS.args) as TurnConfig) : undefined;
}

/** Returns the stored config as LangGraph takes it, without `context`. It is a copy, because nodes can mutate it. */
export function toRunnableConfig({ config, metadata }: ThreadState): RunnableConfig {
  if (!config) return { metadata };
  const { context, localId, ...rest } = config;
  return structuredClone({ ...rest, metadata: { ...metadata, ...config.metadata } });
}

/** Every key of the `context` hook's result overrides the caller's. A result that is no plain object replaces all. */
export function mergeContext({ config }: ThreadState, hookContext: unknown): unknown {
  if (!config?.context || (hookContext !== undefined && !isPlainObject(hookContext))) return hookContext;
  return { ...structuredClone(config.context), ...hookContext };
}

/** The `callbacks` and `signal` of the turns that were started in this process. */
export class LocalConfigs {
  readonly #configs = new Map<string | undefined, LocalConfig>();

  add(config: LocalConfig) {
    this.#configs.set(config.id, config);
    if (this.#configs.size > MAX_LOCAL_CONFIGS) this.#configs.delete(this.#configs.keys().next().value);
  }

  get = (id: string | undefined) => this.#configs.get(id);

  delete = (id: string | undefined) => this.#configs.delete(id);
}
