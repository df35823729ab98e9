import { Problem } from "../../common/errors.js";
import type { Untyped } from "../../common/types.js";
import { type GuardContext, guardStorage } from "../guard.js";

export interface Invocation {
  context: GuardContext;
  receiver: Untyped;
  args: Untyped[];
  /** Calls the original method with `args`. */
  proceed(): Untyped;
}

const IS_INTERCEPTED = Symbol("countersign.isIntercepted");

export const createUnsupportedVersionError = (detail: string, cause?: unknown) =>
  new Problem("unsupported_version", {
    detail: `An installed agent framework is incompatible with countersign: ${detail}.`,
    remedy: "Install the versions in countersign's peerDependencies.",
    cause,
  });

/** Routes a method's calls through `interceptor` while a thread is running. Other calls are unchanged. */
export function interceptMethod(target: Untyped, name: string, interceptor: (call: Invocation) => unknown) {
  const original = target[name];
  if (typeof original !== "function") throw createUnsupportedVersionError(`method ${name} is missing`);
  if (original[IS_INTERCEPTED]) return;
  target[name] = function (this: unknown, ...args: unknown[]) {
    const context = guardStorage.getStore();
    const proceed = () => original.apply(this, args);
    return context ? interceptor({ context, receiver: this, args, proceed }) : proceed();
  };
  target[name][IS_INTERCEPTED] = true;
}
