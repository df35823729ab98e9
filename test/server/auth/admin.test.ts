import { review } from "countersign";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createRecordingAction, createSingleCallGraph } from "../../support/service.js";
import { createHttpClient, createSignedInClient, PASSWORD, startWithAccounts } from "./support.js";

const refund = createRecordingAction();
let started: Awaited<ReturnType<typeof startWithAccounts>>;
let admin: string;
let outsider: string;
const createKeySecret = async (name, roles, more = {}) =>
  (await started.service.keys.create({ name, roles, ...more })).secret;
const at = (email) => `/v1/users/${encodeURIComponent(email)}`;

beforeAll(async () => {
  started = await startWithAccounts({
    keep: true,
    graphs: { desk: createSingleCallGraph(refund) },
    policy: () => review({ quorum: 2 }),
  });
  admin = await createKeySecret("root", ["admin"], { tenant: "acme" });
  outsider = await createKeySecret("other root", ["admin"]);
});
afterAll(() => started.service.close());

test("an admin's changes to an account apply from its next request", async () => {
  const { post, service } = started;
  const created = await post(admin, "/v1/users", { email: "a+b@example.com", roles: ["auditor"], password: PASSWORD });
  expect(created).toMatchObject({ status: 201, body: { tenant: "acme", hasPassword: true, disabled: false } });
  expect((await post(admin, "/v1/users", { email: "A+B@example.com", roles: [] })).status).toBe(409);
  for (const typed of ["reviewer admin", "finance,legal"]) {
    expect((await post(admin, at("a+b@example.com"), { roles: [typed] })).body.detail).toContain("several roles");
  }
  const person = createHttpClient(service.app.request);
  await person.signIn("a+b@example.com");

  await post(admin, at("a+b@example.com"), { roles: ["finance", "finance"] });
  expect((await person.me()).body).toMatchObject({ roles: ["finance"], tenant: "acme" });

  await post(admin, at("a+b@example.com"), { password: "another password" });
  expect([(await person.me()).status, (await person.signIn("a+b@example.com")).status]).toEqual([401, 401]);
  expect((await person.signIn("a+b@example.com", "another password")).status).toBe(200);

  await post(admin, at("a+b@example.com"), { disabled: true });
  expect(await service.parts.identity.find("a+b@example.com")).toBeUndefined();
  await post(admin, at("a+b@example.com"), { disabled: false });
  expect((await person.me()).status).toBe(401);
});

test("a vote does not count after its voter's role is removed", async () => {
  const { service, run, approve, post } = started;
  const { request } = await run("desk", { args: { cents: 5 } });
  const { id, version, digest } = request;
  const { call } = await createSignedInClient(service, "gone@example.com", ["reviewer"]);
  expect((await call(`/v1/requests/${id}/decision`, { decision: "approve", version, digest })).status).toBe(200);
  await post(outsider, at("gone@example.com"), { roles: [] });
  await approve(request, await createKeySecret("second", ["reviewer"]));
  expect([(await service.wait(request.threadId)).status, refund.effects]).toEqual(["waiting", []]);
  await approve(request, await createKeySecret("third", ["reviewer"]));
  expect([(await service.wait(request.threadId)).status, refund.effects]).toEqual(["done", [{ cents: 5 }]]);
});

test("a key's secret is shown once, and works until it is revoked", async () => {
  const { get, post } = started;
  const { body } = await post(admin, "/v1/keys", { name: "bot", roles: ["Agent"], limits: { perMinute: 5 } });
  const { secret, ...key } = body;
  expect((await get(admin, "/v1/keys")).body.items).toContainEqual(key);
  expect((await get(secret, "/v1/me")).body).toEqual({ id: "bot", roles: ["agent"], tenant: "acme" });
  expect((await post(admin, `/v1/keys/${key.id}/revoke`)).body.revokedAt).toEqual(expect.any(String));
  expect((await get(secret, "/v1/me")).status).toBe(401);
});

test("an admin manages only their own tenant", async () => {
  const { get, post } = started;
  await post(admin, "/v1/users", { email: "ours@example.com", roles: [] });
  const [key] = (await get(admin, "/v1/keys")).body.items;
  expect(JSON.stringify([await get(outsider, "/v1/users"), await get(outsider, "/v1/keys")])).not.toMatch(/acme/);
  expect((await post(outsider, at("ours@example.com"), { password: PASSWORD })).status).toBe(404);
  expect((await post(outsider, `/v1/keys/${key.id}/revoke`)).status).toBe(404);
  expect((await post(outsider, "/v1/keys", { name: "x", roles: ["admin"], tenant: "acme" })).status).toBe(400);
  expect((await post(outsider, "/v1/keys", { name: "root", roles: ["admin"] })).body.tenant).toBe("");
  expect((await post(admin, "/v1/users/%00", {})).status).toBe(404);
});

test.each([[["reviewer", "auditor"]], [["admin", "agent"]]])(
  "a user with roles %j cannot manage accounts or keys",
  async (roles) => {
    const { get, post } = started;
    const key = await createKeySecret(roles.join(), roles, { tenant: "acme" });
    const responses = await Promise.all([
      get(key, "/v1/users"),
      get(key, "/v1/keys"),
      post(key, "/v1/users", { email: "new@example.com", roles }),
      post(key, at("ours@example.com"), { roles }),
      post(key, "/v1/keys", { name: "new", roles }),
      post(key, "/v1/keys/any/revoke"),
    ]);
    expect(responses.map(({ status }) => status)).toEqual(Array(6).fill(403));
  },
);

test("an admin cannot lock themselves out", async () => {
  const { call } = await createSignedInClient(started.service, "boss@example.com", ["admin"]);
  for (const change of [{ disabled: true }, { roles: ["reviewer"] }, { roles: ["admin", "agent"] }]) {
    expect((await call(at("Boss@example.com"), change)).body.code).toBe("own_account");
  }
  expect((await call(at("boss@example.com"), { roles: ["admin", "reviewer"] })).status).toBe(200);
});

test("a key cannot take an account's id", async () => {
  const { post } = started;
  expect((await post(admin, "/v1/keys", { name: "ours@example.com", roles: ["admin"] })).body.detail).toMatch(/@/);
});

test("a role's members are its tenant's active accounts, and keys with an address", async () => {
  const { service } = started;
  const legal = { roles: ["legal"], tenant: "acme" };
  for (const name of ["on", "off"]) await service.users.create({ email: `${name}@example.com`, ...legal });
  await service.users.create({ email: "away@example.com", roles: ["legal"] });
  await service.users.update("off@example.com", { disabled: true });
  await createKeySecret("lex", [], { ...legal, email: "lex@example.com" });
  await createKeySecret("no address", [], legal);
  const members = await service.parts.identity.members("legal", "acme");
  expect(members.map(({ email }) => email)).toEqual(["on@example.com", "lex@example.com"]);
});
