import type { Command } from "commander";
import { getErrorMessage } from "../../nodes/common/errors.js";
import type { Policy } from "../../nodes/domain/policy.js";
import { addCallCommand, type CallFlags, loadCall } from "./call-input.js";
import { addLocalCommand, type LocalFlags } from "./command.js";
import { importDefault, loadOptions, withExistingDatabase } from "./config.js";
import { createUsageError, formatTable, printResult } from "./terminal.js";

type ReplayFlags = LocalFlags & { since: string; tenant?: string; failOnChange?: boolean };

async function loadDraft(file: string): Promise<Policy> {
  const exported = await importDefault(file).catch((error) => {
    throw createUsageError(`${file} cannot be loaded: ${getErrorMessage(error)}`);
  });
  const policy = typeof exported === "function" ? exported : Object(exported).policy;
  if (typeof policy === "function") return policy;
  throw createUsageError(`The default export of ${file} must be a policy, or a configuration that has one`);
}

export function registerPolicyCommands(program: Command) {
  const policy = program.command("policy").description("Evaluate a policy without executing any action");

  addCallCommand(policy, "explain <action>", "Show which rules match one call, and the ruling")
    .option("--graph <name>", "the graph that makes the call, for a policy that reads it")
    .action(async (name: string, flags: CallFlags & { graph?: string }) => {
      const { explainCall, formatExplanation } = await import("./explain.js");
      const explanation = await explainCall(await loadCall(name, flags), flags.graph);
      printResult(flags, explanation, formatExplanation(explanation));
    });

  addLocalCommand(
    policy,
    "replay [draft]",
    "Replay past calls against a draft policy, and list the rulings that would change",
  )
    .option("--since <duration>", "the maximum age of replayed calls", "30d")
    .option("--tenant <tenant>", "filter by tenant")
    .option("--fail-on-change", "exit with 1 if any ruling would change")
    .action(async (file: string | undefined, flags: ReplayFlags) => {
      const [{ durationSchema }, { iteratePastCalls }, { replayCalls }] = await Promise.all([
        import("../../nodes/common/options.js"),
        import("../store/history.js"),
        import("./replay.js"),
      ]);
      const since = durationSchema.safeParse(flags.since).data;
      if (!since) throw createUsageError("--since must be a duration, such as 12h or 30d");
      const draft = file === undefined ? (await loadOptions(flags)).policy : await loadDraft(file);
      const report = await withExistingDatabase(flags, (db) =>
        replayCalls(draft, iteratePastCalls(db, since, flags.tenant?.trim())),
      );
      const { changes, replayed, skipped } = report;
      const rows = changes.map(({ id, action, status, before, after, rule = "" }) => [
        id,
        action,
        status,
        before,
        after,
        rule,
      ]);
      printResult(flags, report, [
        ...(rows.length
          ? [...formatTable([["REQUEST", "ACTION", "STATUS", "WAS", "WOULD BE", "RULE"], ...rows]), ""]
          : []),
        `${changes.length} of ${replayed} rulings would change${skipped ? `; ${skipped} more could not be replayed` : ""}.`,
      ]);
      if (flags.failOnChange && changes.length) process.exitCode = 1;
    });
}
