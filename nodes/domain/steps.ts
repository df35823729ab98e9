// The order among the groups of a review, as `reviewInOrder` defines it.
import type { ReviewGroup, Ruling } from "./schemas.js";

// The subsets of a vote and a request that this module reads. request.ts imports it, so it cannot import their types.
type Vote = { at: number; groups?: { index: number }[] };
type VotedRequest = { current: { ruling: Ruling; createdAt: number }; votes: Vote[]; escalatedGroups?: number[] };
type OrderedGroup = Pick<ReviewGroup, "quorum" | "order"> & { index: number };

export const listRulingGroups = ({ current: { ruling } }: VotedRequest) =>
  ((ruling.kind === "review" && ruling.each) || []).map((group, index) => ({ ...group, index }));

export const listGroupVotes = <V extends Vote>(votes: V[], group: { index: number }) =>
  votes.filter((vote) => vote.groups?.some(({ index }) => index === group.index));

export const hasQuorum = (group: OrderedGroup, votes: Vote[]) => listGroupVotes(votes, group).length >= group.quorum;

const listEarlierGroups = ({ order }: OrderedGroup, groups: OrderedGroup[]) =>
  order ? groups.filter((other) => other.order?.sequence === order.sequence && other.order.step < order.step) : [];

/** Whether an earlier step of the sequence of `group` lacks its quorum. */
export const isWaiting = (group: OrderedGroup, groups: OrderedGroup[], votes: Vote[]) =>
  listEarlierGroups(group, groups).some((earlier) => !hasQuorum(earlier, votes));

/** The ordered groups that accept a vote: those of each sequence's current step that lack their quorum. */
export const listOpenSteps = <G extends OrderedGroup>(groups: G[], votes: Vote[]) =>
  groups.filter((group) => group.order && !hasQuorum(group, votes) && !isWaiting(group, groups, votes));

/** The open steps that have yet to escalate. `escalate.after` counts from the vote that opened the step. */
export function listStepEscalations(request: VotedRequest) {
  const { votes, current, escalatedGroups } = request;
  const groups = listRulingGroups(request);
  return groups.flatMap((group) => {
    const { index, escalate } = group;
    if (!escalate || escalatedGroups?.includes(index)) return [];
    if (hasQuorum(group, votes) || isWaiting(group, groups, votes)) return [];
    const earlierVotes = listEarlierGroups(group, groups).flatMap((earlier) => listGroupVotes(votes, earlier));
    const openedAt = Math.max(current.createdAt, ...earlierVotes.map(({ at }) => at));
    return { index, roles: escalate.roles, users: escalate.users, dueAt: openedAt + escalate.after };
  });
}
