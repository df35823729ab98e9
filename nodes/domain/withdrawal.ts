import { assertCurrentVersion, createAlreadyDecidedError } from "./approval.js";
import { isSamePerson, resolveVotes } from "./quorum.js";
import type { ApprovalRequest, UserAction } from "./request.js";
import { applyEvent, type Transition, toTransition } from "./transition.js";

/** Removes the user's vote from a pending request. Without such a vote it changes nothing. */
export function applyWithdrawal(
  request: ApprovalRequest,
  expected: { version: number },
  action: UserAction,
): Transition {
  if (request.status !== "pending") throw createAlreadyDecidedError(request);
  assertCurrentVersion(request, expected);
  const votes = resolveVotes(request);
  const withdrawn = votes.filter(({ user }) => isSamePerson(user, action.user));
  if (!withdrawn.length) return toTransition(request);
  const facts = { users: withdrawn.map(({ user }) => user.id), reasons: ["withdrawn"], channel: action.channel };
  return applyEvent(
    request,
    { votes: votes.filter((vote) => !withdrawn.includes(vote)) },
    { type: "voided", at: action.at, actor: action.user.id, facts },
  );
}
