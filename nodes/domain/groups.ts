// The groups that must approve a request, with their members after reassignment and escalation.
import type { ApprovalRequest, Assignment } from "./request.js";
import type { Deciders, Review, ReviewGroup } from "./schemas.js";

export interface Group {
  index: number;
  rule?: string;
  quorum: number;
  self: boolean;
  order?: ReviewGroup["order"];
  members: Assignment;
  /** The members that the ruling names, including a triggered escalation. Any other member is a substitute. */
  policyMembers: Deciders;
}

const NO_MEMBERS: Deciders = { roles: [], users: [] };

export const mergeDeciders = (...lists: Deciders[]): Deciders => ({
  roles: [...new Set(lists.flatMap(({ roles }) => roles))],
  users: [...new Set(lists.flatMap(({ users }) => users))],
});

function filterDeciders({ roles, users }: Deciders, other: Deciders, isIncluded: boolean): Deciders {
  return {
    roles: roles.filter((role) => other.roles.includes(role) === isIncluded),
    users: users.filter((user) => other.users.includes(user) === isIncluded),
  };
}

/**
 * Derives each group's members from `deciders`. Format 1 stored a reassignment without its group, so every group
 * keeps its roles, and the substitutes join the groups that lost users, or else those that lost roles.
 */
function inferAssignments(ruling: Review, deciders: Deciders, escalation: Deciders): Assignment[] {
  if (!ruling.each) return [deciders];
  const substitutes = filterDeciders(deciders, mergeDeciders(ruling, escalation), false);
  const removed = ruling.each.map((group) => filterDeciders(group, deciders, false));
  const kind = (["users", "roles"] as const).find((key) => removed.some((names) => names[key].length));
  return ruling.each.map((group, index) =>
    mergeDeciders(
      { roles: group.roles, users: [] },
      filterDeciders(mergeDeciders(group, escalation), deciders, true),
      !kind || removed[index]?.[kind].length ? substitutes : NO_MEMBERS,
    ),
  );
}

/** Lists the groups of approvers. A request that the policy decided has one, which settles an unknown outcome. */
export function listGroups(request: ApprovalRequest): Group[] {
  const { deciders, assignments, escalated, escalatedGroups } = request;
  const { ruling } = request.current;
  if (ruling.kind !== "review") {
    return [{ index: 0, quorum: 1, self: false, members: deciders, policyMembers: deciders }];
  }
  const escalation = (escalated && ruling.escalate) || NO_MEMBERS;
  const members = assignments ?? inferAssignments(ruling, deciders, escalation);
  const groups: ReviewGroup[] = ruling.each ?? [ruling];
  return groups.map((group, index) => ({
    index,
    rule: group.rule,
    quorum: group.quorum,
    self: group.self,
    order: group.order,
    members: members[index] ?? NO_MEMBERS,
    policyMembers: mergeDeciders(group, escalation, (escalatedGroups?.includes(index) && group.escalate) || NO_MEMBERS),
  }));
}

/** Returns the change that adds to `deciders` the roles that `inferAssignments` keeps, so that their inboxes list it. */
export const syncDeciders = (request: ApprovalRequest) => ({
  deciders: mergeDeciders(request.deciders, ...listGroups(request).map(({ members }) => members)),
});

/** Returns the change that gives each group the members from `getMembers`. `deciders` is their union. */
export function assignGroups(request: ApprovalRequest, getMembers: (group: Group) => Assignment) {
  const assignments = listGroups(request).map(getMembers);
  return { assignments, deciders: mergeDeciders(...assignments) };
}
