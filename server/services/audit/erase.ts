// Erasure keeps actors, event types, times and digests. It deletes arguments, results, free text and the salt.

import type { ApprovalRequest, Version } from "../../../nodes/domain/request.js";
import type { Ruling } from "../../../nodes/domain/schemas.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { applyEvent } from "../../../nodes/domain/transition.js";
import type { ErasureView } from "../../common/schemas/audit.js";
import { readChain } from "../../store/chains.js";
import type { Clock } from "../../store/clock.js";
import { decodeEvent, versionCodec } from "../../store/codecs/history.js";
import type { Db, Queryable } from "../../store/db.js";
import {
  eraseThreadRows,
  eraseVersions,
  findOldThreads,
  listThreadsBySubject,
  lockThread,
} from "../../store/erasure.js";
import { deleteSubjectItems } from "../../store/item-store.js";
import { eraseOperationContent, listOperations } from "../../store/operation-events.js";
import { appendOperation, computeChainId, getThreadTarget, type OperationTarget } from "../../store/operations.js";
import { readRequest } from "../../store/requests.js";
import { deleteOldEmptyThreads } from "../../store/thread-metadata.js";
import type { ThreadWrite } from "../../store/types.js";
import type { Writer } from "../../store/write.js";
import { checkRequestChain, computeErasedVersionsDigest } from "./chain.js";
import { checkOperationChain } from "./operation-chain.js";

export type ErasureDependencies = { db: Db; writer: Writer; clock: Clock };

type ErasureCause = { cause: "subject" | "retention" | "deletion"; actor?: string; channel?: string };

function stripRuling(ruling: Ruling): Ruling {
  if (ruling.kind === "review") return { ...ruling, reason: undefined };
  return ruling.kind === "deny" ? { ...ruling, reason: "" } : { kind: "allow", rule: ruling.rule };
}

/** An allowlist, so that a field added later is erased by default. */
function stripVersion(version: Version): Version {
  const { number, cause, editedBy, action, actionVersion, tier, ruling, sensitive, createdAt, expiresAt } = version;
  const facts = { number, cause, editedBy, action, actionVersion, tier, sensitive, createdAt, expiresAt };
  return { ...facts, args: {}, ruling: stripRuling(ruling) };
}

async function storeErasure({ writer }: ErasureDependencies, tx: Queryable, write: ThreadWrite) {
  const { verdict } = await writer.write(write, tx);
  if (verdict !== "stored") throw new Error(`The erasure of thread ${write.thread} was rejected: ${verdict}.`);
}

async function eraseRequest(
  dependencies: ErasureDependencies,
  tx: Queryable,
  id: string,
  { actor, ...causeFacts }: ErasureCause,
): Promise<boolean> {
  const request = (await readRequest(tx, id))?.request as ApprovalRequest;
  const stored = await readChain(tx, id);
  if (stored.events.slice(-1).some((row) => decodeEvent(row).type === "erased")) return false;
  const remaining = stored.versions.map(({ version, body }) => ({
    version,
    body: versionCodec.encode(stripVersion(versionCodec.decode(body))),
  }));
  // An erasure must not hide a changed version.
  const facts = {
    ...causeFacts,
    intact: !checkRequestChain(stored).faults.length,
    remains: computeErasedVersionsDigest(remaining),
  };
  // The call site's key is a digest of the arguments, with no salt. A run-time tool's definition can hold user data.
  const { callSite } = request;
  const change = {
    content: { salt: "", erased: true },
    callSite: { ...callSite, key: "", tool: callSite.tool && { scope: callSite.tool.scope } },
    requesterPerson: undefined,
    forkCreator: undefined,
  };
  const entry = { type: "erased", at: dependencies.clock.now(), actor, facts } as const;
  const erased = applyEvent({ ...request, current: stripVersion(request.current) }, change, entry);
  await storeErasure(dependencies, tx, { thread: request.threadId, requests: [erased] });
  await eraseVersions(tx, id, remaining);
  return true;
}

async function eraseOperations(tx: Queryable, target: OperationTarget, { actor, channel, cause }: ErasureCause) {
  const stored = await readChain(tx, computeChainId(target));
  // An erasure must not hide changed content.
  const intact = !stored.chain || !checkOperationChain(stored, stored.chain).length;
  await eraseOperationContent(tx, target);
  await appendOperation(tx, { ...target, type: "thread.erased", actor, channel, facts: { cause, intact } });
}

/** Returns the count of erased requests, or undefined if the thread is open or was active after `inactiveSince`. */
export const eraseThread = (
  dependencies: ErasureDependencies,
  id: string,
  cause: ErasureCause,
  inactiveSince = Infinity,
) =>
  dependencies.db.transaction(async (tx) => {
    const { thread, requests } = await lockThread(tx, id);
    const { status, state } = thread;
    if (status === "running" || status === "waiting" || requests.some(({ open }) => open)) return undefined;
    const times = requests.map(({ lastEvent }) => decodeEvent({ body: lastEvent, content: null }).at);
    const target = getThreadTarget(thread);
    const lastOperation = (await listOperations(tx, target)).at(-1);
    if ([state.turnAt ?? 0, lastOperation?.at ?? 0, ...times].some((time) => time > inactiveSince)) return undefined;

    let erased = 0;
    for (const request of requests) erased += Number(await eraseRequest(dependencies, tx, request.id, cause));
    const { id: starter, roles, tenant } = state.starter;
    const subjectErased = state.subjectErased || thread.subject !== undefined;
    const remaining = { starter: { id: starter, roles, tenant }, channel: state.channel, subjectErased };
    // A failed thread with no checkpoint cannot be retried.
    const finalStatus = status === "failed" ? "cancelled" : status;
    await storeErasure(dependencies, tx, {
      thread: id,
      set: { status: finalStatus, requirements: [], input: null, state: remaining },
    });
    const ids = requests.map((request) => request.id);
    await eraseThreadRows(tx, id, ids);
    await eraseOperations(tx, target, cause);
    return erased;
  });

/** Erases every ended thread that was started with this subject, each in one transaction. */
export async function eraseSubject(
  dependencies: ErasureDependencies,
  tenant: string,
  subject: string,
  author: Omit<ErasureCause, "cause">,
) {
  const result: ErasureView = { threads: 0, requests: 0, open: [] };
  for (const id of await listThreadsBySubject(dependencies.db, tenant, subject)) {
    const erased = await eraseThread(dependencies, id, { cause: "subject", ...author });
    if (erased === undefined) result.open.push(toPublicThreadId(id));
    else result.threads++;
    result.requests += erased ?? 0;
  }
  await deleteSubjectItems(dependencies.db, tenant, subject);
  return result;
}

/** A `PeriodicTask` step: erases one thread older than `retentionMs`, or loads the next batch of ids. */
export function createRetentionStep(dependencies: ErasureDependencies, retentionMs: number): () => Promise<boolean> {
  let cursor = "";
  let expiredIds: string[] = [];
  return async () => {
    const cutoff = dependencies.clock.now() - retentionMs;
    // Dequeued first, so that a thread that cannot be erased does not block the others.
    const id = expiredIds.shift();
    if (id !== undefined) return eraseThread(dependencies, id, { cause: "retention" }, cutoff).then(() => true);
    const { last, ids } = await findOldThreads(dependencies.db, cursor, cutoff);
    [cursor, expiredIds] = [last ?? "", ids];
    if (last === undefined) await deleteOldEmptyThreads(dependencies.db, cutoff);
    return last !== undefined;
  };
}
