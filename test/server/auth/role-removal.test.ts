import { afterAll, beforeAll, expect, test } from "vitest";
import { AccountService } from "../../../server/services/accounts/account-service.js";
import { createSignedInClient, startWithAccounts } from "./support.js";

let started;
let service;
const getRoles = async (key) => (await started.get(key.secret, "/v1/me")).body.roles;

beforeAll(async () => {
  started = await startWithAccounts({ keep: true });
  ({ service } = started);
});
afterAll(() => service.close());

test("a demoted admin's keys lose the role, and keep the roles that the account never had", async () => {
  const admin = await createSignedInClient(service, "demoted@example.com", ["admin", "reviewer"]);
  const key = (await admin.call("/v1/keys", { name: "parent", roles: ["admin", "reviewer", "legal"] })).body;
  const child = (await started.post(key.secret, "/v1/keys", { name: "child", roles: ["admin"] })).body;
  await service.users.update("demoted@example.com", { roles: ["reviewer"] });

  expect((await started.get(key.secret, "/v1/users")).status).toBe(403);
  expect([await getRoles(key), await getRoles(child)]).toEqual([["reviewer", "legal"], []]);
  // The revocation voids the votes that the key cast with the role.
  const { revocations } = await service.parts.identity.find("parent", null);
  expect(revocations).toEqual([{ role: "admin", at: expect.any(Number) }]);
  const auditor = await service.keys.create({ name: "auditor", roles: ["auditor"] });
  const { items } = (await started.get(auditor.secret, `/v1/audit/access?targetId=${key.id}`)).body;
  expect(items[0]).toMatchObject({ type: "key.updated", facts: { removedRoles: ["admin"] } });

  await service.users.update("demoted@example.com", { roles: ["admin"] });
  expect(await getRoles(child)).toEqual([]);
});

test("keys of other people and other tenants keep the role, and no key loses `agent`", async () => {
  const email = "owner@example.com";
  await service.users.create({ email, roles: ["reviewer", "agent"] });
  const keys = [
    await service.keys.create({ name: "own", roles: ["reviewer", "agent"], email }),
    await service.keys.create({ name: "other", roles: ["reviewer"], email: "other@example.com" }),
    await service.keys.create({ name: "foreign", roles: ["reviewer"], email, tenant: "acme" }),
  ];
  await service.users.update(email, { roles: [] });
  expect(await Promise.all(keys.map(getRoles))).toEqual([["agent"], ["reviewer"], ["reviewer"]]);
});

test("an admin cannot remove their own admin role by using their key", async () => {
  const admin = await createSignedInClient(service, "self@example.com", ["admin"]);
  const key = (await admin.call("/v1/keys", { name: "self", roles: ["admin"] })).body;
  const response = await started.post(key.secret, "/v1/users/self@example.com", { roles: ["reviewer"] });
  expect(response.body.code).toBe("own_account");
});

test("a request that authenticated before the demotion creates no key after it", async () => {
  const email = "concurrent@example.com";
  await service.users.create({ email, roles: ["admin"] });
  const { db, identity } = service.parts;
  const actor = { user: await identity.find(email), channel: "http" };
  await service.users.update(email, { roles: [] });
  const creation = new AccountService({ db, notify: false }).createKey(actor, { name: "late", roles: ["admin"] });
  await expect(creation).rejects.toMatchObject({ code: "forbidden" });
});
