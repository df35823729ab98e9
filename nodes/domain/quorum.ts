// Decides which credentials are one person, in which groups a vote counts, and whether each quorum is met.
import { type Group, listGroups, mergeDeciders } from "./groups.js";
import { isNamed } from "./policy.js";
import {
  type ApprovalRequest,
  getTenant,
  type Membership,
  type Person,
  type UserAction,
  type VoidVote,
  type Vote,
} from "./request.js";
import type { User, VoidReason } from "./schemas.js";
import { isWaiting, listGroupVotes, listOpenSteps, listRulingGroups } from "./steps.js";

type ResolvedVote = Required<Vote>;
export const VOID_REASONS: Record<VoidReason, string> = {
  access_lost: "The voter was disabled or lost the role after voting.",
  same_person: "The same person has already voted.",
  requester: "The voter is the requester, or got access from the requester after the request was made.",
  granted_by_voter: "The voter got access from another voter after the request was made.",
  earlier_step: "A vote of an earlier step became void, so this step must decide again after it.",
};

export const toPerson = ({ id, person, email }: Person): Person => ({ id, person, email: email ?? undefined });

function listAliases({ id, person, email }: Person, includeEmail: boolean): string[] {
  const aliases = [id, person, includeEmail && email].filter((alias) => typeof alias === "string" && alias !== "");
  return aliases.map(String).map((alias) => (alias.includes("@") ? alias.trim().toLowerCase() : alias));
}

/** Compares ids, `person` and email. Two users that both have `person` may share a mailbox. */
export function isSamePerson(a: Person, b: Person): boolean {
  const includeEmail = !a.person || !b.person;
  const aliases = listAliases(a, includeEmail);
  return listAliases(b, includeEmail).some((alias) => aliases.includes(alias));
}

/** Whether `granter` gave `user` access after the request was made. */
const isGrantedBy = (user: User, granter: Person, { createdAt }: ApprovalRequest) =>
  user.grants?.some(({ by, at }) => at >= createdAt && isSamePerson({ id: by }, granter)) ?? false;

/** The user who forks a thread causes its calls, and so counts as a requester of them. */
const listRequesters = ({ requester, requesterPerson = { id: requester }, forkCreator }: ApprovalRequest): Person[] =>
  forkCreator ? [requesterPerson, forkCreator] : [requesterPerson];

/** Whether `user` is the requester, or has access that the requester granted after making the request. */
export function actsForRequester(user: User, request: ApprovalRequest): boolean {
  return listRequesters(request).some((person) => isSamePerson(user, person) || isGrantedBy(user, person, request));
}

export const hasVoted = ({ votes }: ApprovalRequest, user: Person) =>
  votes.some((vote) => isSamePerson(vote.user, user));

/** A user who never had a role may decide where named by id. One whose last role was removed may not. */
const hasLostAllRoles = (user: User, { voidVotes = [] }: ApprovalRequest) =>
  user.roles.length === 0 &&
  (user.revocations?.some(({ role }) => role) ||
    voidVotes.some((vote) => vote.user.id === user.id && vote.user.roles.length));

/** The groups in which `user` may vote. An admin is never a substitute of their own choosing. */
export function listEligibleGroups(user: User, request: ApprovalRequest, groups = listGroups(request)): Group[] {
  const named = groups.filter(
    ({ members, policyMembers }) =>
      isNamed(user, members) && (isNamed(user, policyMembers) || !members.by || !isSamePerson(user, members.by)),
  );
  if (!named.length || hasLostAllRoles(user, request)) return [];
  return actsForRequester(user, request) ? named.filter(({ self }) => self) : named;
}

/**
 * The groups in which a vote by `user` would count after `votes`. A person votes once, so a member of a waiting step
 * does not vote early for an unordered group.
 */
function listOpenGroups(user: User, request: ApprovalRequest, votes: Vote[]): Group[] {
  const groups = listGroups(request);
  const eligible = listEligibleGroups(user, request, groups);
  const openSteps = listOpenSteps(groups, votes);
  const open = eligible.filter((group) => !group.order || openSteps.includes(group));
  return open.some(({ order }) => order) || !eligible.some((group) => isWaiting(group, groups, votes)) ? open : [];
}

export const ORDER_CONFLICTS = {
  waiting: "An earlier step must approve first.",
  complete: "This step already has its approvals.",
  granted: "An earlier step was approved by a person who got access from this voter after the request was made.",
};

/** Why the order of the steps does not accept an approval by the approver `user`. */
export function findOrderConflict(user: User, request: ApprovalRequest): keyof typeof ORDER_CONFLICTS | undefined {
  if (!listRulingGroups(request).some(({ order }) => order)) return undefined;
  const { votes } = request;
  const remaining = omitVotes(votes, listDisplacedVotes(user, request));
  const groups = listGroups(request);
  const eligible = listEligibleGroups(user, request, groups);
  const hasWaitingStep = (counted: Vote[]) => eligible.some((group) => isWaiting(group, groups, counted));
  if (!listOpenGroups(user, request, votes).length) return hasWaitingStep(votes) ? "waiting" : "complete";
  return listOpenGroups(user, request, remaining).length ? undefined : "granted";
}

/**
 * Someone whom the ruling names counts in every group that names them. A substitute counts in one group only:
 * the first that still needs them, or else those that the ruling names them in.
 */
function selectMemberships(user: User, eligible: Group[], earlier: ResolvedVote[]): Membership[] {
  const own = eligible.filter((group) => isNamed(user, group.policyMembers));
  const substituted = eligible.filter((group) => !own.includes(group));
  const unmet = substituted.find((group) => listGroupVotes(earlier, group).length < group.quorum);
  const selected = unmet ? [unmet] : own.length ? own : substituted.slice(0, 1);
  return selected.map(({ index, members }) =>
    members.users.includes(user.id)
      ? { index }
      : { index, roles: user.roles.filter((role) => members.roles.includes(role)) },
  );
}

/** Returns the votes with their groups, derived for those cast in format 1. */
export function resolveVotes(request: ApprovalRequest): ResolvedVote[] {
  const deriveMemberships = ({ user }: Vote, earlier: ResolvedVote[]) => {
    const groups = listGroups(request).map((group) => {
      // With one group, a voter outside the current deciders was a substitute before a later reassignment.
      const isFormerSubstitute = !isNamed(user, request.deciders) && !isNamed(user, group.policyMembers);
      const isOnlyGroup = !("each" in request.current.ruling && request.current.ruling.each);
      const formerSubstitutes = { roles: [], users: isOnlyGroup && isFormerSubstitute ? [user.id] : [] };
      return { ...group, members: mergeDeciders(group.members, group.policyMembers, formerSubstitutes) };
    });
    return selectMemberships(user, listEligibleGroups(user, request, groups), earlier);
  };
  const resolved: ResolvedVote[] = [];
  for (const vote of request.votes)
    resolved.push({ ...vote, groups: vote.groups ?? deriveMemberships(vote, resolved) });
  return resolved;
}

/** Why an approval by `user` does not count as another person's, given `votes`. */
export function findVoteConflict(user: User, request: ApprovalRequest, votes = request.votes): VoidReason | undefined {
  if (votes.some((vote) => isSamePerson(vote.user, user))) return "same_person";
  if (votes.some((vote) => isGrantedBy(user, vote.user, request))) return "granted_by_voter";
  // The requester's own vote replaces these instead; see `listDisplacedVotes`.
  const isProxy = listRequesters(request).some((person) => isGrantedBy(user, person, request));
  return isProxy && votes.some((vote) => actsForRequester(vote.user, request)) ? "requester" : undefined;
}

/** The votes that an approval by `user` voids, so that the result does not depend on the voting order. */
export const listDisplacedVotes = (user: User, request: ApprovalRequest, votes = request.votes): VoidVote[] =>
  votes
    .filter((vote) => isGrantedBy(vote.user, user, request))
    .map((vote) => ({ ...vote, reason: "granted_by_voter" }));

export const omitVotes = <V extends Vote>(votes: V[], omitted: Vote[]) =>
  votes.filter((vote) => !omitted.some(({ user }) => user.id === vote.user.id));

/** Returns the request's votes with `act` added. */
export function appendVote(request: ApprovalRequest, action: UserAction): ResolvedVote[] {
  const votes = resolveVotes(request);
  return [
    ...votes,
    { ...action, groups: selectMemberships(action.user, listOpenGroups(action.user, request, votes), votes) },
  ];
}

/** Returns the voter with the roles held without a break since the vote, or `undefined` if their access ended. */
function retainAccess({ user, at }: Vote, current: User | undefined): User | undefined {
  const revoked = current?.revocations?.filter((revocation) => revocation.at >= at).map(({ role }) => role) ?? [];
  if (!current || revoked.includes(undefined) || current.roles.includes("agent")) return undefined;
  if ((current.tenant ?? "") !== (user.tenant ?? "")) return undefined;
  const roles = user.roles.filter((role) => current.roles.includes(role) && !revoked.includes(role));
  if (user.roles.length && !roles.length) return undefined;
  const grants = [...(user.grants ?? []), ...(current.grants?.filter((grant) => grant.at <= at) ?? [])];
  return { ...user, roles, grants, person: current.person ?? user.person, email: user.email ?? current.email };
}

/** Splits the votes into valid and void. `voters[i]` is the current user record of `request.votes[i]`, if any. */
export function validateVotes(request: ApprovalRequest, voters: (User | undefined)[]) {
  const groups = listGroups(request);
  let valid: ResolvedVote[] = [];
  const voided: VoidVote[] = [];
  for (const [voteIndex, vote] of resolveVotes(request).entries()) {
    const user = retainAccess(vote, voters[voteIndex]);
    const hasRoles = vote.groups.every(({ roles }) => roles?.some((role) => user?.roles.includes(role)) ?? true);
    const isRequester = user && actsForRequester(user, request);
    const permitted = vote.groups.filter(({ index }) => !isRequester || groups[index]?.self);
    if (!user || !hasRoles || !permitted.length) {
      voided.push({ ...vote, reason: isRequester && hasRoles ? "requester" : "access_lost" });
      continue;
    }
    const conflict = findVoteConflict(user, request, valid);
    if (conflict) {
      voided.push({ ...vote, reason: conflict });
      continue;
    }
    const displaced = listDisplacedVotes(user, request, valid);
    const remaining = omitVotes(valid, displaced);
    if (groups.some((group) => listGroupVotes([vote], group).length && isWaiting(group, groups, remaining))) {
      voided.push({ ...vote, reason: "earlier_step" });
      continue;
    }
    voided.push(...displaced);
    valid = [...remaining, { ...vote, user, groups: permitted }];
  }
  return { valid, voided };
}

/** Each group, with the votes that count in it by the voters' access when they voted. */
export function countVotes(request: ApprovalRequest) {
  const voters = request.votes.map(({ user }) => user);
  const { valid } = validateVotes(request, voters);
  return listGroups(request).map((group, _, groups) => {
    const votes = listGroupVotes(valid, group);
    return { ...group, votes, met: votes.length >= group.quorum, waiting: isWaiting(group, groups, valid) };
  });
}

export const isQuorumMet = (request: ApprovalRequest) => countVotes(request).every(({ met }) => met);

/** Whether `user` is an approver of `request`. */
export const mayDecide = (user: User, request: ApprovalRequest): boolean =>
  getTenant(user) === request.tenant && !user.roles.includes("agent") && listEligibleGroups(user, request).length > 0;
