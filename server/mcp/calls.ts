// Submits a tool call as a proposal. MCP has no idempotency key, so the key is the call's digest.

import { hash } from "node:crypto";
import { PROPOSAL_GRAPH } from "../../graphs/proposal.js";
import { computeDigest } from "../../nodes/common/json.js";
import { hasEnded } from "../../nodes/domain/request.js";
import type { User } from "../../nodes/domain/schemas.js";
import { toPlainArgs } from "../../nodes/execution/action.js";
import type { Actor } from "../auth/identity.js";
import { createNotFoundError, isStarter } from "../auth/permissions.js";
import type { Registry } from "../runner/registry.js";
import { loadThreadSecrets } from "../runner/secrets.js";
import { isTerminalEvent } from "../services/proposals/answer.js";
import type { ProposalService } from "../services/proposals/proposal-service.js";
import type { ThreadService } from "../services/threads/thread-service.js";
import type { Clock } from "../store/clock.js";
import type { Db } from "../store/db.js";
import { readProposal, type StoredProposal } from "../store/proposals.js";
import { readEvents, readRequest } from "../store/requests.js";

export const WAIT_TOOL = "countersign_wait";
export const REPEAT_ARGUMENT = "countersign_repeat";
const JOIN_WINDOW_MS = 10 * 60 * 1000;

/** An action's name may have characters that MCP forbids. The hash keeps two replaced names distinct. */
export function toToolName(action: string): string {
  const name = action.replace(/[^\w.-]/gu, "_");
  return name === action ? name : `${name.slice(0, 55)}_${hash("sha256", action).slice(0, 8)}`;
}

export interface CallDependencies {
  db: Db;
  clock: Clock;
  registry: Registry;
  proposals: ProposalService;
  threads: ThreadService;
}

async function mayJoin({ db, clock }: CallDependencies, { thread, request }: StoredProposal): Promise<boolean> {
  if (!request) return thread.status === "running";
  if (!hasEnded(request)) return true;
  // A read is safe to repeat, and the earlier result may be stale.
  if (request.current.tier === "read" && !request.reviewed) return false;
  if (clock.now() - request.createdAt < JOIN_WINDOW_MS) return true;
  const terminalEvent = (await readEvents(db, request.id)).findLast(isTerminalEvent);
  return terminalEvent !== undefined && clock.now() - terminalEvent.at < JOIN_WINDOW_MS;
}

/** Proposes the call, or joins an identical one that is open or ended within `JOIN_WINDOW_MS`. */
export async function startCall(dependencies: CallDependencies, actor: Actor, action: string, input: unknown) {
  const { [REPEAT_ARGUMENT]: repeat, ...args } = toPlainArgs(input);
  // Models often pass "" or null for an optional argument.
  const key = `mcp ${computeDigest([action, args, repeat || null])}`;
  const proposal = await dependencies.proposals.propose(actor, { action, args }, { key });
  if (!proposal.earlier || (await mayJoin(dependencies, proposal.earlier))) return proposal;
  // Otherwise the failed thread could be retried too, and the call would run twice.
  if (proposal.earlier.thread.status === "failed") await dependencies.threads.cancel(actor, proposal.threadId, {});
  return dependencies.proposals.propose(actor, { action, args }, { key, replacing: proposal.threadId });
}

/** A handle is a request's id, or its thread's if it was issued before the request was created. */
export async function findHandle({ db }: CallDependencies, user: User, handle: string) {
  if (!/^[\da-f-]{36}$/.test(handle)) return undefined;
  const stored = (await readRequest(db, handle)) ?? (await readProposal(db, handle));
  return stored?.thread.graph === PROPOSAL_GRAPH && isStarter(user, stored.thread) ? stored : undefined;
}

export async function waitForHandle(
  dependencies: CallDependencies,
  user: User,
  handle: string,
  timeoutMs = 0,
  signal?: AbortSignal,
) {
  const stored = await findHandle(dependencies, user, handle);
  if (!stored) throw createNotFoundError("call");
  if (stored.request && (!timeoutMs || hasEnded(stored.request))) {
    return { ...stored, secrets: await loadThreadSecrets(dependencies, stored.thread, [stored.request]) };
  }
  return dependencies.proposals.waitForStage(stored.thread.id, "ended", timeoutMs, signal);
}
