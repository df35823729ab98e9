import type { Command } from "commander";
import { Problem } from "../../nodes/common/errors.js";
import type { Page } from "../common/schemas/common.js";
import type { RequestView } from "../common/schemas/requests.js";
import { registerAnswerCommand } from "./answer.js";
import { createIntegerParser } from "./command.js";
import { registerCommentCommands } from "./comments.js";
import { formatGroups, formatRequest, formatRequestList, formatStatus } from "./format-request.js";
import { addRemoteCommand, type RemoteFlags, requestApi } from "./remote.js";
import { createUsageError, printResult, requireConfirmation, writeLines } from "./terminal.js";

type ListFlags = RemoteFlags &
  Partial<Record<"status" | "outcome" | "action" | "thread" | "cursor", string>> & { limit?: number };
type DecideFlags = RemoteFlags & { yes?: boolean; digest?: string; reason?: string; note?: string };
type ReassignFlags = RemoteFlags & { role?: string[]; user?: string[]; group?: number; note?: string };

const DECISIONS = [
  { decision: "approve", command: "approve", label: "Approve" },
  { decision: "deny", command: "deny", label: "Deny" },
  { decision: "request_changes", command: "request-changes", label: "Request changes to" },
] as const;

const normalizeInput = (text: string) => text.trim().toLowerCase();

function getRequestPath(id: string) {
  if (/^[\da-f-]{36}$/.test(normalizeInput(id))) return `/v1/requests/${normalizeInput(id)}`;
  throw createUsageError(`${JSON.stringify(id)} is not a request's id`);
}

export function registerRequestsCommands(program: Command) {
  const requests = program.command("requests").description("Read and decide requests on a running service");

  addRemoteCommand(requests, "list", "List the requests that you have permission to read")
    .option("--status <status>", "pending, approved, denied, expired or cancelled", normalizeInput)
    .option("--outcome <outcome>", "executing, succeeded, partial, failed or unknown", normalizeInput)
    .option("--action <name>", "filter by action")
    .option("--thread <id>", "filter by thread")
    .option("--limit <count>", "the page size", createIntegerParser(1, 1000))
    .option("--cursor <cursor>", "the cursor of the previous page")
    .action(listRequests);

  addRemoteCommand(requests, "show <id>", "Show a request's call and status").action(
    async (id: string, flags: RemoteFlags) => {
      const request = await requestApi<RequestView>(flags, getRequestPath(id));
      printResult(flags, request, formatRequest(request, await loadRevised(flags, request)));
    },
  );

  for (const choice of DECISIONS) {
    addRemoteCommand(
      requests,
      `${choice.command} <id>`,
      `Show a request, prompt for confirmation, and ${choice.label.toLowerCase()} that version`,
    )
      .option("--reason <text>", "a reason that is sent to the agent")
      .option("--note <text>", "a note for the audit log only")
      .option("--digest <digest>", "refuse unless this is still the request's digest", normalizeInput)
      .option("-y, --yes", "skip the confirmation prompt; to approve a changed request, also give --digest")
      .action((id: string, flags: DecideFlags) => decideRequest(choice, id, flags));
  }

  registerAnswerCommand(requests, getRequestPath);
  registerCommentCommands(requests, getRequestPath);

  addRemoteCommand(requests, "reassign <id>", "Replace the members of one group of approvers")
    .option("--role <roles...>", "the roles that may decide")
    .option("--user <users...>", "the ids or email addresses of users who may decide")
    .option("--group <index>", "required where `requests show` lists several groups", createIntegerParser(0, 100_000))
    .option("--note <text>", "a note for the audit log only")
    .action(async (id: string, flags: ReassignFlags) => {
      const { role: roles, user: users, group, note } = flags;
      const request = await requestApi<RequestView>(flags, `${getRequestPath(id)}/reassign`, {
        roles,
        users,
        group,
        note,
      });
      printResult(flags, request, [`Request ${request.id} needs ${formatGroups(request) || "a settled outcome"}.`]);
    });
}

/** Returns the request that `request` revises, unless the caller may not read it. */
async function loadRevised(flags: RemoteFlags, { revises }: RequestView) {
  if (!revises) return undefined;
  return requestApi<RequestView>(flags, getRequestPath(revises.requestId)).catch((error) => {
    if (error instanceof Problem && error.code === "not_found") return undefined;
    throw error;
  });
}

async function listRequests(flags: ListFlags) {
  const { status, outcome, action, thread, limit, cursor } = flags;
  const filters = Object.entries({ status, outcome, action, thread, limit: limit?.toString(), cursor });
  const query = new URLSearchParams(filters.flatMap(([name, value]) => (value ? [[name, value]] : [])));
  const page = await requestApi<Page<RequestView>>(flags, `/v1/requests?${query}`);
  const nextPageHint = page.cursor ? [`There are more: add --cursor ${page.cursor}`] : [];
  printResult(flags, page, [
    ...(page.items.length ? formatRequestList(page.items) : ["There are no such requests."]),
    ...nextPageHint,
  ]);
}

async function decideRequest({ decision, label }: (typeof DECISIONS)[number], id: string, flags: DecideFlags) {
  if (decision === "request_changes" && !flags.reason?.trim())
    throw createUsageError("--reason must describe the changes");
  const request = await requestApi<RequestView>(flags, getRequestPath(id));
  const { version, digest } = request;
  // On stderr with the prompt, so that redirecting stdout cannot hide the call.
  if (!flags.yes || !flags.json)
    writeLines([...formatRequest(request, await loadRevised(flags, request)), ""], process.stderr);

  // With --yes the user read the request earlier, and only version 1 is certain to be the version they read.
  const isUnpinned = decision === "approve" && flags.yes && version > 1;
  if (flags.digest === undefined ? isUnpinned : flags.digest !== digest) {
    throw new Problem("stale_version", {
      detail: `--digest is missing, or does not match version ${version} of the request.`,
      remedy: "Read it with `countersign requests show`, then pass its digest as --digest.",
    });
  }
  await requireConfirmation(`${label} version ${version} of ${request.action}?`, flags);

  const { reason, note } = flags;
  const updated = await requestApi<RequestView>(flags, `${getRequestPath(id)}/decision`, {
    decision,
    version,
    digest,
    reason,
    note,
  });
  const quorumNote = updated.status === "pending" ? " Your vote is counted, and it needs more." : "";
  printResult(flags, updated, [`Request ${updated.id} is ${formatStatus(updated)}.${quorumNote}`]);
}
