// Finds and validates the users and roles that an admin can reassign a request to.

import { Problem } from "../../../nodes/common/errors.js";
import { withTimeout } from "../../../nodes/common/timeout.js";
import { applyReassignment } from "../../../nodes/domain/approval.js";
import { type Group, listGroups } from "../../../nodes/domain/groups.js";
import { isNamed } from "../../../nodes/domain/policy.js";
import {
  countVotes,
  findVoteConflict,
  isSamePerson,
  listEligibleGroups,
  mayDecide,
} from "../../../nodes/domain/quorum.js";
import { type ApprovalRequest, getTenant, type UserAction } from "../../../nodes/domain/request.js";
import { type Deciders, User } from "../../../nodes/domain/schemas.js";
import type { Transition } from "../../../nodes/domain/transition.js";
import type { Ledger } from "../../../nodes/execution/ports.js";
import type { Identity } from "../../auth/identity.js";
import { createForbiddenError } from "../../auth/permissions.js";
import type { CandidatesView } from "../../common/schemas/requests.js";
import { listAccounts } from "../../store/accounts.js";
import type { Db } from "../../store/db.js";
import { listActiveKeys } from "../../store/keys.js";

const DIRECTORY_TIMEOUT_MS = 20_000;
const MAX_CANDIDATES = 200;

export interface UserDirectory {
  db: Db;
  customIdentity: Identity | undefined;
}

const listPolicyRoles = (request: ApprovalRequest) =>
  listGroups(request).flatMap(({ policyMembers }) => policyMembers.roles);

/** Lists the tenant's enabled users. A custom identity can only list the members of `roles`. */
export async function listUsers(
  { db, customIdentity }: UserDirectory,
  request: ApprovalRequest,
  roles: string[],
): Promise<User[]> {
  const { tenant } = request;
  if (!customIdentity) {
    const [accounts, keys] = await Promise.all([listAccounts(db, tenant), listActiveKeys(db, tenant)]);
    return [
      ...accounts.filter(({ disabled }) => !disabled),
      ...keys.map(({ name, roles, email, owner }) => ({ id: name, roles, email, tenant, person: owner ?? undefined })),
    ];
  }
  const roleNames = [...new Set(["reviewer", ...listPolicyRoles(request), ...request.deciders.roles, ...roles])];
  const members = await withTimeout(DIRECTORY_TIMEOUT_MS, () =>
    Promise.all(roleNames.map(async (role) => (await customIdentity.members?.(role, tenant || undefined)) ?? [])),
  );
  return members.flat().flatMap((user) => User.safeParse(user).data ?? []);
}

/** Whether `user` could decide the request after `admin` reassigned a group to them. */
function isCandidate(user: User, request: ApprovalRequest, admin: UserAction, groupIndex?: number): boolean {
  const reassigned = applyReassignment(request, { roles: [], users: [user.id] }, admin, { group: groupIndex });
  return mayDecide(user, reassigned.request);
}

export async function listCandidates(
  directory: UserDirectory,
  request: ApprovalRequest,
  admin: UserAction,
  searchText = "",
): Promise<CandidatesView> {
  const knownUsers = await listUsers(directory, request, []);
  const candidates = [...new Map(knownUsers.map((user) => [user.id, user])).values()].filter(
    (user) => isCandidate(user, request, admin) && !findVoteConflict(user, request),
  );
  const normalizedText = searchText.trim().toLowerCase();
  const matchesSearch = (...values: (string | null | undefined)[]) =>
    values.some((value) => value?.toLowerCase().includes(normalizedText));
  return {
    users: candidates
      .filter(({ id, name, email }) => matchesSearch(id, name, email))
      .slice(0, MAX_CANDIDATES)
      .map(({ id, name, email, roles }) => ({ id, name: name ?? undefined, email: email ?? undefined, roles })),
    roles: [...new Set(candidates.flatMap(({ roles }) => roles))].filter((role) => matchesSearch(role)).sort(),
  };
}

const createInvalidRequestError = (detail: string, remedy: string) =>
  new Problem("invalid_request", { status: 400, detail, remedy });

/** Returns `undefined` for all groups, which is permitted when the request is not pending. */
function selectGroup(request: ApprovalRequest, index: number | undefined): Group | undefined {
  const groups = listGroups(request);
  if (index === undefined && request.status !== "pending") return undefined;
  const group = index === undefined && groups.length > 1 ? undefined : groups[index ?? 0];
  if (group) return group;
  const choices = groups.map(({ index, members }) => `${index} (${[...members.roles, ...members.users].join(", ")})`);
  throw createInvalidRequestError(
    index === undefined
      ? `Request ${request.id} has ${groups.length} groups of approvers, so \`group\` is required.`
      : `Request ${request.id} has no group ${index}.`,
    `Set \`group\` to one of: ${choices.slice(0, 20).join("; ")}.`,
  );
}

/** Accepts an id or an email address, in any letter case, also as `Name <address>`. A display name is not unique. */
async function resolveUser(ledger: Ledger, knownUsers: User[], input: string): Promise<User> {
  const { tenant } = ledger.thread;
  const name = (/<([^<>]+)>\s*$/.exec(input)?.[1] ?? input).trim();
  const lowerCaseName = name.toLowerCase();
  const matches = knownUsers.filter(({ id, email }) =>
    [id, email].some((alias) => alias?.toLowerCase() === lowerCaseName),
  );
  const matchedIds = new Set(matches.map(({ id }) => id));
  for (const id of new Set([name, lowerCaseName, ...(matchedIds.size === 1 ? matchedIds : [])])) {
    const user = await ledger.findVoter({
      user: { id, roles: [], tenant: tenant || undefined },
      channel: "http",
      at: 0,
    });
    if (user && getTenant(user) === tenant) return user;
  }
  throw createInvalidRequestError(
    `${JSON.stringify(input)} is not the id or email address of an enabled user in this tenant.`,
    "Use an id from GET /v1/requests/:id/candidates.",
  );
}

/** Returns the role in the letter case of `knownRoles`. */
function resolveRole(knownRoles: string[], input: string): string {
  const name = input.trim();
  const matches = new Set(knownRoles.filter((role) => role.toLowerCase() === name.toLowerCase()));
  const [role] = matches.has(name) ? [name] : matches.size === 1 ? matches : [];
  if (role) return role;
  throw createInvalidRequestError(
    `No eligible approver has the role ${JSON.stringify(input)}.`,
    "Use a role from GET /v1/requests/:id/candidates.",
  );
}

function requireReachableQuorum(request: ApprovalRequest, group: Group | undefined, users: User[]) {
  const isPending = group && request.status === "pending";
  const voters = users.filter(
    (user, index) =>
      !(isPending && findVoteConflict(user, request)) &&
      users.findIndex((other) => isSamePerson(user, other)) === index,
  );
  const required = isPending ? group.quorum - (countVotes(request)[group.index]?.votes.length ?? 0) : 1;
  if (users.length && voters.length >= required) return;
  const excluded = users.filter((user) => !voters.includes(user)).map(({ id }) => id);
  throw createInvalidRequestError(
    `The group requires ${Math.max(required, 1)} more approvals, but \`users\` has ${voters.length} eligible approvers.` +
      (excluded.length ? ` Already counted as a person: ${excluded.join(", ")}.` : ""),
    "Name a role, or at least as many users as the quorum.",
  );
}

/** Normalizes the names in `body`, rejects ineligible approvers, and reassigns the group. */
export async function reassignGroup(
  directory: UserDirectory,
  ledger: Ledger,
  request: ApprovalRequest,
  admin: UserAction,
  body: Deciders & { group?: number; note?: string },
): Promise<Transition> {
  const group = selectGroup(request, body.group);
  const roleVariants = body.roles.flatMap((role) => [role.trim(), role.trim().toLowerCase()]);
  const knownUsers = await listUsers(directory, request, roleVariants);
  const users = await Promise.all(body.users.map((name) => resolveUser(ledger, knownUsers, name)));

  const requestedMembers = {
    roles: roleVariants,
    users: users.filter((user) => isSamePerson(user, admin.user)).map(({ id }) => id),
  };
  const isMember = listEligibleGroups(admin.user, request).some(({ index }) => !group || index === group.index);
  if (!isMember && (requestedMembers.users.length || isNamed(admin.user, requestedMembers))) {
    throw createForbiddenError(
      `Admin ${admin.user.id} may not reassign request ${request.id} to themselves.`,
      "Name other users, or a role that the admin does not have.",
    );
  }
  const ineligible = users.find((user) => !isCandidate(user, request, admin, group?.index));
  if (ineligible) {
    throw createInvalidRequestError(
      `User ${JSON.stringify(ineligible.id)} cannot decide request ${request.id}: the user is an agent or the requester, or has no role.`,
      "Name another user.",
    );
  }

  const candidates = knownUsers.filter((user) => isCandidate(user, request, admin, group?.index));
  const knownRoles = [...listPolicyRoles(request), ...candidates.flatMap(({ roles }) => roles)];
  const canListMembers = !directory.customIdentity || directory.customIdentity.members;
  const roles = body.roles.map((role) => (canListMembers ? resolveRole(knownRoles, role) : role.trim()));
  if (!roles.length) requireReachableQuorum(request, group, users);
  const members = { roles: [...new Set(roles)], users: [...new Set(users.map(({ id }) => id))] };
  return applyReassignment(request, members, admin, { group: group?.index, note: body.note });
}
