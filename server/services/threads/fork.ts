import { v7 as uuid } from "uuid";
import type { z } from "zod";
import { PROPOSAL_GRAPH } from "../../../graphs/proposal.js";
import { toPerson } from "../../../nodes/domain/quorum.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { addUserTextDigests } from "../../../nodes/execution/user-text.js";
import type { Actor } from "../../auth/identity.js";
import { createForbiddenError, isStarter } from "../../auth/permissions.js";
import type { ForkBody } from "../../common/schemas/threads.js";
import { requirement } from "../../runner/registry.js";
import { encodeCommand } from "../../runner/thread-command.js";
import { pickPersistentState } from "../../runner/thread-transitions.js";
import { parseTurnConfig } from "../../runner/turn-config.js";
import { createLimitError } from "../../store/caller-limits.js";
import type { Clock } from "../../store/clock.js";
import { appendOperation } from "../../store/operations.js";
import { copyHistory, findLastCallCheckpoint } from "../../store/threads.js";
import type { Thread } from "../../store/types.js";
import type { Writer } from "../../store/write.js";
import { createAdmission, type DefaultLimits } from "../caller-limits.js";
import { requirePermission, type ThreadAccess } from "./access.js";
import { createOperation } from "./commands.js";
import { createUnknownCheckpointError } from "./graphs.js";
import { bufferUpdate, type StateUpdateDependencies } from "./state-updates.js";
import { loadStateSecrets } from "./views.js";

export interface ForkDependencies extends StateUpdateDependencies {
  clock: Clock;
  writer: Writer;
  defaultLimits: DefaultLimits;
}

/** Computes the checkpoint that applies `values` to `checkpointId`. Only the fork stores it. */
async function bufferEdit(
  dependencies: ForkDependencies,
  access: ThreadAccess,
  { values, asNode, checkpointId }: z.output<typeof ForkBody>,
) {
  requirePermission(access, "inspect");
  if (access.thread.graph === PROPOSAL_GRAPH) {
    throw createForbiddenError("The state of a proposal cannot be edited.", "Fork it unchanged, and edit its request.");
  }
  // An edit could store a redacted placeholder, or route a sensitive value to where this user can read it.
  if ((await loadStateSecrets(dependencies, access)).length) {
    const detail = `The state holds sensitive values that user ${access.user.id} may not see, so they cannot edit it.`;
    throw createForbiddenError(detail, "Fork it unchanged.");
  }
  // Applies the limits of input.
  await encodeCommand({ input: values });
  return bufferUpdate(dependencies, access, { values, asNode, checkpointId });
}

/** Stores a copy of `source` up to `checkpointId`, by default the checkpoint before its last call. */
export async function createFork(
  dependencies: ForkDependencies,
  actor: Actor,
  access: ThreadAccess,
  body: z.output<typeof ForkBody>,
): Promise<Thread> {
  const { db, clock, writer, defaultLimits } = dependencies;
  const { thread: source } = access;
  const { checkpointId, reason, values, asNode } = body;
  const head = checkpointId ?? (await findLastCallCheckpoint(db, source.id)) ?? source.head;
  const isEdited = values !== undefined || asNode !== undefined;
  const edit = isEdited ? await bufferEdit(dependencies, access, { values, asNode, checkpointId: head }) : undefined;
  const id = uuid();
  const sourceThreadId = toPublicThreadId(source.id);
  // A proposal's state names its action, so the fork keeps that requirement.
  const requirements = source.graph === PROPOSAL_GRAPH ? source.requirements : [requirement.graph(source.graph)];
  return db.transaction(async (tx) => {
    if (!head || !(await copyHistory(tx, source.id, id, head))) {
      throw createUnknownCheckpointError(source, head);
    }
    const forkedFrom = { threadId: sourceThreadId, checkpointId: head, by: actor.user.id };
    const ancestorIds = [source.id, ...(source.state.ancestorIds ?? [])];
    const lineage = { forked: true, forkedFrom, ancestorIds, forkCreator: toPerson(actor.user) };
    const state = {
      ...pickPersistentState(source.state),
      ...lineage,
      origin: undefined,
      hasCallback: undefined,
      config: parseTurnConfig(body),
    };
    if (edit && isStarter(actor.user, source))
      state.userTextDigests = addUserTextDigests(state.userTextDigests, values);
    const fork = { ...source, id, head: edit?.head ?? head, requirements, state, createdAt: clock.now() };
    const admission = createAdmission(defaultLimits, actor, state.starter.id);
    if (admission) state.isLimited = true;
    const { refusal } = await writer.write({ thread: id, create: fork, admission }, tx);
    if (refusal) throw createLimitError(refusal);
    if (edit) await writer.write({ thread: id, ...edit.rows }, tx);
    // Only the fork stores `reason`: the source is not locked, and may be erased concurrently.
    const details = { reason, sourceThreadId, checkpointId: head, ...(edit && { editCheckpointId: edit.head }) };
    await appendOperation(tx, createOperation(actor, fork, "thread.created_by_fork", details));
    await appendOperation(tx, createOperation(actor, source, "thread.forked", { forkId: id, checkpointId: head }));
    return fork;
  });
}
