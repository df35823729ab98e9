/** A few users, each signed in by `Authorization: Bearer <id>`. Mutate `people` to change their roles. */
export function createUserDirectory() {
  const roles = {
    bot: ["agent"],
    otherBot: ["agent"],
    rita: ["requester", "reviewer"],
    ana: ["reviewer"],
    ben: ["reviewer"],
    fay: ["finance"],
    finn: ["finance"],
    audit: ["auditor"],
    admin: ["admin"],
    stranger: ["reviewer", "auditor", "admin", "requester"],
  };
  const people = Object.fromEntries(
    Object.entries(roles).map(([id, userRoles]) => [
      id,
      {
        id,
        roles: userRoles,
        email: `${id.toLowerCase()}@example.com`,
        tenant: id === "stranger" ? "elsewhere" : undefined,
      },
    ]),
  );
  const find = async (id) => (Object.hasOwn(people, id) ? people[id] : undefined);
  const identity = {
    authenticate: (request) => find(request.headers.get("authorization")?.replace("Bearer ", "")),
    find,
    members: async (role, tenant) =>
      Object.values(people).filter((user) => user.roles.includes(role) && user.tenant === tenant),
  };
  return { people, identity };
}
