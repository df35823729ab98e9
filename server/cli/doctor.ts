import type { Command } from "commander";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import type { Options } from "../options.js";
import type { Check } from "../services/operations/doctor.js";
import { addLocalCommand, type LocalFlags } from "./command.js";
import { loadOptions, withDatabase, withService } from "./config.js";
import { formatTable, printResult } from "./terminal.js";

/** Reports a thrown error as a failed check, so that the other checks still run. */
const catchCheckError = (name: string, checks: Promise<Check[]>) =>
  checks.catch((error): Check[] => [{ name, level: "fail", detail: getErrorMessage(error) }]);

/** A domain's selectors cannot be listed, so its signing cannot be checked from here. */
const DKIM_REMINDER: Check = {
  name: "replies",
  level: "ok",
  detail:
    "A reply counts only with DKIM from the approver's own domain, which is not checked here. " +
    "The default signatures of Google Workspace and Microsoft 365 never count: enable DKIM for that domain.",
};

/** Connects and logs in, and sends nothing. */
export async function checkMailServers({ email }: Options): Promise<Check[]> {
  if (!email) return [{ name: "mail", level: "ok", detail: "Not configured." }];
  const { checkMail } = await import("../notifications/email/check.js");
  const logins = (await checkMail(email)).map(
    ({ name, error }): Check =>
      error
        ? { name: "mail", level: "fail", detail: `${name}: ${error}` }
        : { name: "mail", level: "ok", detail: `${name} answers.` },
  );
  return email.replies ? [...logins, DKIM_REMINDER] : logins;
}

export function registerDoctorCommands(program: Command) {
  addLocalCommand(program, "doctor", "Check the database, migrations, mail and stranded threads").action(
    async (flags: LocalFlags) => {
      const options = await loadOptions(flags);
      const { checkDatabase, checkPendingWork } = await import("../services/operations/doctor.js");
      const checks = await catchCheckError("database", withDatabase(flags, checkDatabase));
      // Opening the service would migrate, and this command is read-only.
      if (checks.some(({ name, level }) => name === "migrations" && level === "ok")) {
        const serviceChecks = withService(flags, (_, parts) => checkPendingWork(parts));
        checks.push(...(await catchCheckError("service", serviceChecks)));
      }
      checks.push(...(await catchCheckError("mail", checkMailServers(options))));

      const failedNames = checks.filter(({ level }) => level === "fail").map(({ name }) => name);
      printResult(flags, { checks }, formatTable(checks.map(({ level, name, detail }) => [level, name, detail])));
      if (failedNames.length) {
        throw new Problem("unhealthy", {
          detail: `Failed: ${failedNames.join(", ")}.`,
          remedy: "Apply the fix that is printed with each failed check.",
        });
      }
    },
  );
}
