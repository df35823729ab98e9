// Matches a proposal to the change request that it responds to.
import { isJsonEqual, type JsonObject } from "../common/json.js";
import { isReadOrDraftTier } from "./policy.js";
import type { ApprovalRequest } from "./request.js";
import type { Tier } from "./schemas.js";

/**
 * Returns the request in `earlier` that `call` revises. A change request stays open until a revision by the same
 * action is decided, so a call that is split in two is reviewed twice. Until any revision is decided, it also covers
 * the other actions of its turn that have a side effect.
 */
export function findRevisedRequest(
  earlier: ApprovalRequest[],
  call: { action: string; tier: Tier; turn: number; input: JsonObject },
): ApprovalRequest | undefined {
  const isOpen = ({ id, action, callSite: site }: ApprovalRequest) => {
    const decided = earlier.filter((other) => other.revises?.requestId === id && other.decided);
    if (action === call.action) return !decided.some((revision) => revision.action === action);
    return !decided.length && site.turn === call.turn && !isReadOrDraftTier(call.tier);
  };
  const countEqualFields = ({ action, current: { args, input = args } }: ApprovalRequest) =>
    action === call.action
      ? Object.keys(call.input).filter((field) => isJsonEqual(call.input[field], input[field])).length
      : -1;
  return earlier
    .filter((request) => request.changesRequested && !request.content.erased && isOpen(request))
    .toSorted((a, b) => countEqualFields(b) - countEqualFields(a))[0];
}
