import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { advanceClock } from "../../../server/store/testing.js";
import { startInbox } from "../../support/smtp.js";
import { createHttpClient, createSignedInClient, PASSWORD, startWithAccounts } from "./support.js";

const NEW_PASSWORD = "a different password";
const ADMIN = "admin@example.com";
let started;
let service;
let inbox;
let admin;

const createCookieClient = () => createHttpClient(service.app.request);
const findUser = (id, tenant = null) => service.parts.identity.find(id, tenant);
const getCurrentUser = (key) => started.get(key.secret, "/v1/me");
const createKey = async (body) => (await admin.call("/v1/keys", body)).body;
const updateAccount = (email, body) => admin.call(`/v1/users/${email}`, body);
const listGranters = async (id) => ((await findUser(id))?.grants ?? []).map(({ by }) => by).sort();
const listMessages = (address) => inbox.messages.filter(({ to }) => to.includes(address));

async function listEvents(targetId) {
  const rows = await service.parts.db.query(
    `select body from {schema}.events e join {schema}.operation_chains c on c.id = e.request_id
     where target_id = $1 order by tenant, e.seq`,
    [targetId],
  );
  return rows.map(({ body }) => JSON.parse(body));
}

beforeAll(async () => {
  inbox = await startInbox();
  const email = { smtp: inbox.url, from: "approvals@example.com" };
  started = await startWithAccounts({ keep: true, email, publicUrl: "http://localhost" });
  ({ service } = started);
  admin = await createSignedInClient(service, ADMIN, ["admin"]);
});
afterAll(async () => {
  await service.close();
  await inbox.close();
});

describe("key owners", () => {
  test.each([
    ["http", ["reviewer"], "Owner@Example.com", "owner@example.com"],
    ["http", ["agent"], "owner@example.com", "owner@example.com"],
    ["code", ["reviewer"], "owner@example.com", "owner@example.com"],
    ["http", ["reviewer"], undefined, ADMIN],
    ["http", ["agent"], undefined, null],
    ["code", ["reviewer"], undefined, null],
  ])("a key created by %s with roles %j and email %s has owner %s", async (channel, roles, email, owner) => {
    const body = { name: crypto.randomUUID(), roles, email };
    const key = await (channel === "http" ? createKey(body) : service.keys.create(body));
    expect(key.owner).toBe(owner);
    expect((await getCurrentUser(key)).body.person).toBe(owner ?? undefined);
    expect((await findUser(key.name)).person).toBe(owner ?? undefined);
  });

  test("a key created with another key belongs to that key's person", async () => {
    const parent = await createKey({ name: "parent", roles: ["admin"] });
    expect((await started.post(parent.secret, "/v1/keys", { name: "child", roles: ["x"] })).body.owner).toBe(ADMIN);
  });

  test("disabling a person disables their keys in that tenant until they are enabled", async () => {
    const email = "leaver@example.com";
    await service.users.create({ email, roles: [] });
    const key = await service.keys.create({ name: "leaver", roles: ["legal"], email });
    const foreignKey = await service.keys.create({ name: "foreign", roles: ["legal"], email, tenant: "acme" });
    await updateAccount(email, { disabled: true });
    expect([(await getCurrentUser(key)).status, (await getCurrentUser(foreignKey)).status]).toEqual([401, 200]);
    expect(await findUser("leaver")).toBeUndefined();
    expect(await service.parts.identity.members("legal", undefined)).toEqual([]);
    expect((await admin.call("/v1/keys")).body.items.find(({ id }) => id === key.id).ownerDisabled).toBe(true);
    await updateAccount(email, { disabled: false });
    expect((await getCurrentUser(key)).status).toBe(200);
    expect((await findUser("leaver")).revocations).toEqual([{ at: expect.any(Number) }]);
  });

  test("a key's last use is recorded once a minute, not on each request", async () => {
    const key = await createKey({ name: "used", roles: ["auditor"] });
    const getLastUse = async () => (await service.keys.list()).find(({ id }) => id === key.id).lastUsedAt;
    expect(key.lastUsedAt).toBeNull();
    await getCurrentUser(key);
    await expect.poll(getLastUse).toEqual(expect.any(Date));
    const firstUse = await getLastUse();
    for (let count = 0; count < 5; count++) await getCurrentUser(key);
    expect(await getLastUse()).toEqual(firstUse);
  });

  test("key names are per tenant", async () => {
    await service.keys.create({ name: "shared", roles: ["auditor"], tenant: "acme" });
    const key = await createKey({ name: "shared", roles: ["agent"] });
    expect((await findUser("shared", "acme")).roles).toEqual(["auditor"]);
    expect((await findUser("shared")).roles).toEqual(["agent"]);
    await service.keys.revoke(key.id);
    expect(await findUser("shared")).toBeUndefined();
  });
});

describe("grants and revocations", () => {
  test.each([
    ["add-role", { roles: ["agent", "reviewer"] }, { roles: ["agent", "reviewer", "finance"] }, [ADMIN]],
    ["remove-agent", { roles: ["agent", "reviewer"] }, { roles: ["reviewer"] }, [ADMIN]],
    ["enable", { disabled: true }, { disabled: false }, [ADMIN]],
    ["set-password", {}, { password: PASSWORD }, [ADMIN]],
    ["rename", {}, { name: "Renamed", roles: ["reviewer"], disabled: false }, []],
    ["remove-role", {}, { roles: [] }, []],
  ])("%s records the expected granters", async (name, before, change, expected) => {
    const email = `${name}@example.com`;
    await service.users.create({ email, roles: ["reviewer"] });
    await service.users.update(email, before);
    expect(await listGranters(email)).toEqual([]);
    expect((await updateAccount(email, change)).status).toBe(200);
    expect(await listGranters(email)).toEqual(expected);
  });

  test("grants are transitive, and keep their own times", async () => {
    const deputy = await createKey({ name: "deputy", roles: ["admin"], email: "deputy@example.com" });
    const [first] = (await findUser("deputy")).grants;
    await advanceClock(service.parts.db, 5000);
    await started.post(deputy.secret, "/v1/users", { email: "third@example.com", roles: ["reviewer"] });
    const { grants } = await findUser("third@example.com");
    expect(grants).toEqual([first, { by: "deputy@example.com", at: expect.any(Number) }]);
    expect(grants[1].at - first.at).toBeGreaterThanOrEqual(5000);
  });

  test("a removed role stays in revocations after it is restored", async () => {
    const email = "restored@example.com";
    await service.users.create({ email, roles: ["reviewer", "finance"] });
    await updateAccount(email, { roles: ["reviewer"] });
    await updateAccount(email, { roles: ["reviewer", "finance"] });
    expect((await findUser(email)).revocations).toEqual([{ role: "finance", at: expect.any(Number) }]);
  });

  test("rotating a key revokes nothing, and revoking a name's last key does", async () => {
    const createRotated = () => service.keys.create({ name: "rotated", roles: ["reviewer"] });
    const [first, second] = [await createRotated(), await createRotated()];
    await service.keys.revoke(first.id);
    expect((await findUser("rotated")).revocations).toBeUndefined();
    await service.keys.revoke(second.id);
    await createRotated();
    expect((await findUser("rotated")).revocations).toEqual([{ at: expect.any(Number) }]);
  });
});

describe("account changes", () => {
  test("each change is audited and mailed to the person affected, without secrets", async () => {
    const email = "audited@example.com";
    await admin.call("/v1/users", { email, roles: ["reviewer"], password: PASSWORD });
    await service.users.update(email, { roles: ["finance"] });
    await service.users.update(email, { roles: ["finance"] });
    const person = createCookieClient();
    await person.signIn(email);
    await person.call("/auth/password", { current: PASSWORD, password: NEW_PASSWORD });
    const key = await createKey({ name: "audited", roles: ["finance"], email });
    for (let count = 0; count < 2; count++) await admin.call(`/v1/keys/${key.id}/revoke`, {});

    const events = [...(await listEvents(email)), ...(await listEvents(key.id))];
    expect(events.map(({ type, actor, facts }) => [type, actor, facts.channel])).toEqual([
      ["account.created", ADMIN, "http"],
      ["account.updated", undefined, "process"],
      ["account.password_changed", email, "http"],
      ["key.created", ADMIN, "http"],
      ["key.revoked", ADMIN, "http"],
    ]);
    await expect.poll(() => listMessages(email).length, { timeout: 20_000 }).toBe(5);
    const text = listMessages(email).map((message) => message.text);
    expect(text[0]).toContain(ADMIN);
    for (const secret of [PASSWORD, NEW_PASSWORD, key.secret]) {
      expect(JSON.stringify([events, text])).not.toContain(secret);
    }
  });

  test("an account notification is in its tenant's delivery log, and can be sent again", async () => {
    const email = "resent@example.com";
    await admin.call("/v1/users", { email, roles: [] });
    const findNotification = async () =>
      (await admin.call("/v1/notices?channel=account-email")).body.items.find(({ address }) => address === email);
    await expect
      .poll(findNotification, { timeout: 20_000 })
      .toMatchObject({ event: "account.created", status: "sent" });
    const path = `/v1/notices/${(await findNotification()).id}/resend`;
    const outsider = await service.keys.create({ name: "outsider", roles: ["admin"], tenant: "acme" });
    expect([(await started.post(outsider.secret, path)).status, (await admin.call(path, {})).status]).toEqual([
      404, 200,
    ]);
    await expect.poll(() => listMessages(email).length, { timeout: 20_000 }).toBe(2);
  });

  test("a change whose audit event cannot be stored is rolled back", async () => {
    const { db } = service.parts;
    await db.script("alter table {schema}.events add constraint refuse check (body not like '%atomic%') not valid");
    await expect(service.users.create({ email: "atomic@example.com", roles: [] })).rejects.toThrow(/refuse/);
    await expect(service.keys.create({ name: "atomic", roles: ["agent"] })).rejects.toThrow(/refuse/);
    expect(JSON.stringify([await service.users.list(), await service.keys.list()])).not.toContain("atomic");
  });

  test("a password that an admin set must be changed before anything else", async () => {
    const email = "reset@example.com";
    await service.users.create({ email, roles: ["admin"], password: NEW_PASSWORD });
    await updateAccount(email, { password: PASSWORD });
    const person = createCookieClient();
    expect((await person.signIn(email)).body.mustChangePassword).toBe(true);
    expect((await person.me()).body).toMatchObject({ id: email, mustChangePassword: true });
    for (const [path, body] of [["/v1/requests"], ["/v1/keys", { name: "x", roles: ["admin"] }], ["/v1/x/v1/me"]]) {
      expect(await person.call(path, body)).toMatchObject({ status: 403, body: { code: "password_change_required" } });
    }
    expect((await person.call("/auth/password", { current: PASSWORD, password: PASSWORD })).status).toBe(400);
    expect((await person.call("/auth/password", { current: PASSWORD, password: NEW_PASSWORD })).status).toBe(200);
    expect((await person.call("/v1/requests")).status).toBe(200);
  });

  test("a stale update is a conflict, and an omitted field never changes", async () => {
    const email = "stale@example.com";
    const { version } = await service.users.create({ email, roles: ["reviewer"] });
    expect((await updateAccount(email, { version, disabled: true })).status).toBe(200);
    const stale = await updateAccount(email, { version, name: "Stale", disabled: false });
    expect(stale).toMatchObject({ status: 409, body: { code: "stale_account" } });
    expect((await updateAccount(email, { name: "New" })).body).toMatchObject({ disabled: true, roles: ["reviewer"] });
  });

  test("a request that names another user than the session's is a conflict", async () => {
    const createAs = (id) => admin.call("/v1/keys", { name: "tab", roles: ["x"] }, { "countersign-user": id });
    expect(await createAs("ana%40example.com")).toMatchObject({ status: 409, body: { code: "user_changed" } });
    expect(await findUser("tab")).toBeUndefined();
    for (const id of [ADMIN, encodeURIComponent(ADMIN)]) expect((await createAs(id)).status).toBe(201);
  });

  test("an operator moves or releases an address, and the previous tenant keeps no access", async () => {
    const email = "moved@example.com";
    const person = await createSignedInClient(service, email, ["admin"], { tenant: "acme" });
    const key = await service.keys.create({ name: "moved", roles: ["admin"], email, tenant: "acme" });
    const moved = await service.users.move({ email, roles: ["reviewer"] });
    expect(moved).toMatchObject({ tenant: "", roles: ["reviewer"], hasPassword: false });
    const responses = [await person.me(), await getCurrentUser(key), await person.signIn(email)];
    expect(responses.map(({ status }) => status)).toEqual([401, 401, 401]);
    await service.users.release(email);
    expect((await admin.call("/v1/users", { email, roles: [] })).status).toBe(201);
    expect((await findUser(email)).revocations).toEqual([{ at: expect.any(Number) }]);
    expect((await listEvents(email)).filter(({ type }) => type === "account.released")).toHaveLength(2);
    await expect(service.users.release("nobody@example.com")).rejects.toMatchObject({ code: "not_found" });
  });
});

test("wrong passwords do not lock out a known browser, and a reset clears the count", async () => {
  const email = "locked@example.com";
  const knownBrowser = await createSignedInClient(service, email, []);
  await knownBrowser.call("/auth/sign-out", {});
  await Promise.all(Array.from({ length: 10 }, () => createCookieClient().signIn(email, "wrong")));
  expect((await createCookieClient().signIn(email)).status).toBe(429);
  expect((await admin.signIn(email)).status).toBe(429);
  expect((await knownBrowser.signIn(email)).status).toBe(200);

  await Promise.all(Array.from({ length: 10 }, () => knownBrowser.signIn(email, "wrong")));
  expect((await knownBrowser.signIn(email)).status).toBe(429);
  await updateAccount(email, { password: NEW_PASSWORD });
  for (const browser of [createCookieClient(), knownBrowser]) {
    expect((await browser.signIn(email, NEW_PASSWORD)).status).toBe(200);
  }
});
