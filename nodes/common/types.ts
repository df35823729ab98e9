/** `any`, for two uses only: adapters to untyped library internals, and defaults in author-facing types. */
// biome-ignore lint/suspicious/noExplicitAny: `unknown` would force authors to annotate what TypeScript cannot infer
export type Untyped = any;

export type Awaitable<T> = T | Promise<T>;
