import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { Problem } from "../../nodes/common/errors.js";
import type { RequestView } from "../common/schemas/requests.js";
import { addCallCommand, type CallFlags, loadCall } from "./call-input.js";
import { createIntegerParser } from "./command.js";
import { formatRequest, formatStatus } from "./format-request.js";
import { formatJsonLines, formatTable, printResult, requireConfirmation, writeLines } from "./terminal.js";

type CheckFlags = CallFlags & { yes?: boolean; wait: number };

const OPERATOR = "whoever runs this check";
const isUnsettled = ({ outcome }: RequestView) => outcome === "executing" || outcome === "unknown";

/** Runs the call through the gate on a temporary database, with the CLI user as approver. */
async function executeCheckCall(name: string, flags: CheckFlags): Promise<RequestView> {
  const { options, action, args, requester } = await loadCall(name, flags);
  const { evaluatePolicy, review } = await import("../../nodes/domain/policy.js");
  const { testService } = await import("../testing/service.js");
  const service = await testService({
    actions: [action],
    context: options.context,
    log: "silent",
    users: { [requester.id]: requester, [OPERATOR]: { roles: ["auditor"], tenant: requester.tenant } },
    async policy(call) {
      const ruling = await evaluatePolicy(options.policy, call);
      return ruling.kind === "deny" ? ruling : review({ users: [OPERATOR] });
    },
  });
  try {
    const proposed = await service.propose(action, args, { as: requester.id });
    if (proposed.status === "denied") {
      throw new Problem("denied", {
        detail: `The policy denies this call: ${proposed.reason}`,
        remedy: "The call was not executed.",
      });
    }
    writeLines([...formatRequest(proposed), ""], process.stderr);
    await requireConfirmation("Execute this call against the real provider, outside the service's audit log?", flags);
    const { id, version, digest } = proposed;
    const body = { decision: "approve", version, digest };
    await service.call("POST", `/v1/requests/${id}/decision`, { body, as: OPERATOR });
    const canSettle = action.definition.reconcile || action.windowMs;
    const deadline = performance.now() + flags.wait * 1000;
    for (; ; await sleep(100)) {
      const request = await service.request(proposed);
      // Always waits for an attempt in flight, which its own timeout bounds.
      const isInFlight = request.status === "approved" && !request.reason && !request.attempts.at(-1)?.ending;
      const canChange = canSettle ? isUnsettled(request) : request.outcome === "executing";
      if (!isInFlight && (!canChange || performance.now() >= deadline)) return request;
    }
  } finally {
    await service.close();
  }
}

export function registerCheckCommands(program: Command) {
  addCallCommand(program, "check <action>", "Make one real call to an action's provider, and report the outcome")
    .option("--wait <seconds>", "how long to poll an unsettled outcome", createIntegerParser(0, 86_400), 30)
    .option("-y, --yes", "skip the confirmation prompt")
    .action(async (name: string, flags: CheckFlags) => {
      const request = await executeCheckCall(name, flags);
      const fields = {
        Status:
          request.status === "pending"
            ? "not executed: the request changed after it was displayed"
            : formatStatus(request),
        Warning: isUnsettled(request) && "It may have happened. Check the provider before you retry.",
        Reason: request.error ?? request.reason,
        "Provider's id": request.providerId,
        "Idempotency key": request.idempotencyKey,
      };
      const lines = formatTable(Object.entries(fields).flatMap(([label, value]) => (value ? [[label, value]] : [])));
      printResult(
        flags,
        request,
        request.result === undefined ? lines : [...lines, "", ...formatJsonLines(request.result)],
      );
      if (request.outcome !== "succeeded") process.exitCode = 1;
    });
}
