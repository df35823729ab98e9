import type { Ledger, Run } from "../../nodes/execution/ports.js";
import { loadChangeRequests } from "./change-requests.js";
import type { ThreadLedger } from "./ledger.js";
import { createRepeatedDenialError, MAX_REPEATS } from "./limits.js";
import type { RequestTracker } from "./request-tracker.js";
import type { RunControl } from "./run-control.js";
import { loadSecrets, type SecretsDependencies } from "./secrets.js";

export interface RunPortDependencies extends SecretsDependencies {
  adjustActiveCount(tenant: string, change: 1 | -1): void;
}

/** Creates the `Run` that the prepare, gate and execute nodes use. */
export function createRunPort(
  dependencies: RunPortDependencies,
  { threadLedger, tracker, control }: { threadLedger: ThreadLedger; tracker: RequestTracker; control: RunControl },
  superseded: boolean,
): Run {
  const { thread } = threadLedger;
  let providerCallCount = 0;
  const ledger: Ledger = {
    ...threadLedger,
    loadRequester: () => control.abortOnError(threadLedger.loadRequester()),
    update: async (...args) => tracker.replaceRequest(await control.abortOnError(threadLedger.update(...args))),
    runWithoutSlot(providerCall) {
      if (providerCallCount++ === 0) dependencies.adjustActiveCount(thread.tenant, -1);
      return providerCall.finally(() => {
        if (--providerCallCount === 0) dependencies.adjustActiveCount(thread.tenant, 1);
      });
    },
  };
  const run: Run = {
    ledger,
    bufferedLedger: {
      ...ledger,
      update: async (request, apply) => tracker.bufferTransition(await apply(request)),
    },
    superseded,
    isStored: (request) => tracker.isStored(request),
    resolveAction: (action) => dependencies.registry.resolveAction(action, thread.graph),
    findReplayedRequest: (...args) => tracker.findReplayedRequest(...args),
    hasExecutedBefore: (...args) => tracker.hasExecutedBefore(...args),
    registerInterrupt: (...args) => tracker.registerInterrupt(...args),
    listTurnRequests: () => tracker.requests.filter(({ callSite: site }) => site.turn === thread.turn),
    loadChangeRequests: (action) =>
      control.abortOnError(loadChangeRequests(dependencies.db, threadLedger, run.listTurnRequests(), action)),
    loadSecrets: () => control.abortOnError(loadSecrets(dependencies, thread.id)),
    trackCall: (call) => control.trackCall(call),
    addRequest(proposal, attempt) {
      tracker.addRequest(proposal, attempt);
      if (proposal.request.repeat && run.listTurnRequests().filter(({ repeat }) => repeat).length > MAX_REPEATS) {
        run.fail(createRepeatedDenialError(proposal.request.action));
      }
    },
    fail(problem) {
      control.failThread(problem);
      throw problem;
    },
  };
  return run;
}
