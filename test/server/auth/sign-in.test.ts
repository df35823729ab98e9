import { makeSignature } from "better-auth/crypto";
import { Hono } from "hono";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { advanceClock } from "../../../server/store/testing.js";
import { createEmbeddedDatabase } from "../../support/database.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";
import { createHttpClient, createSignedInClient, PASSWORD, startWithAccounts } from "./support.js";

describe("with the built-in accounts", () => {
  const refund = createRecordingAction();
  let service: Awaited<ReturnType<typeof startService>>["service"];
  const stranger = () => createHttpClient(service.app.request);
  beforeAll(async () => {
    ({ service } = await startWithAccounts({ keep: true, graphs: { desk: createSingleCallGraph(refund) } }));
  });
  afterAll(() => service.close());

  test("a person signs in, approves under their address, and signs out", async () => {
    await service.users.create({ email: "Ana@Example.com", name: "Ана", roles: [" Reviewer"], password: PASSWORD });
    const ana = stranger();
    expect((await ana.call("/v1/sign-in")).body).toEqual({ password: true, providers: [] });
    expect((await ana.me()).status).toBe(401);
    const { body, cookies } = await ana.signIn("  ANA@example.com\r\n");
    expect(body).toEqual({ id: "ana@example.com", email: "ana@example.com", name: "Ана", roles: ["reviewer"] });
    expect(cookies).toEqual([
      expect.stringMatching(/Max-Age=604800; Path=\/; HttpOnly; SameSite=Lax$/),
      expect.stringMatching(/\.device\..*; HttpOnly; SameSite=Strict$/),
    ]);

    const thread = await service.invoke("desk", { args: { cents: 5 } }, { as: { id: "bot", roles: ["agent"] } });
    const [{ id, version, digest }] = thread.requests;
    expect((await ana.call(`/v1/requests/${id}/decision`, { decision: "approve", version, digest })).status).toBe(200);
    await service.wait(thread.id);
    expect(refund.effects).toEqual([{ cents: 5 }]);
    expect(JSON.stringify((await ana.call(`/v1/requests/${id}/events`)).body)).toContain('"ana@example.com"');

    const cookie = cookies[0].split(";")[0];
    expect((await ana.call("/auth/sign-out", {})).status).toBe(200);
    expect((await stranger().call("/v1/me", undefined, { cookie })).status).toBe(401);
    expect((await stranger().call("/auth/sign-out", {})).status).toBe(200);
  });

  test("a wrong password, no account, no password and a disabled account get the same response", async () => {
    await service.users.create({ email: "wrong@example.com", roles: [], password: `${PASSWORD}!` });
    await service.users.create({ email: "none@example.com", roles: [] });
    await service.users.create({ email: "off@example.com", roles: [], password: PASSWORD });
    await service.users.update("off@example.com", { disabled: true });
    const responses = await Promise.all(
      ["wrong", "no", "none", "off"].map((n) => stranger().signIn(`${n}@example.com`)),
    );
    expect(responses[0]).toMatchObject({ status: 401, body: { code: "wrong_password" } });
    for (const { body, cookies } of responses)
      expect({ body, cookies }).toEqual({ body: responses[0].body, cookies: [] });
  });

  test("a password in another Unicode form is the same password", async () => {
    await service.users.create({ email: "vi@example.com", roles: [], password: "mật khẩu rất dài".normalize("NFC") });
    expect((await stranger().signIn("vi@example.com", "mật khẩu rất dài".normalize("NFD"))).status).toBe(200);
  });

  test("the error for invalid input names the field", async () => {
    expect((await stranger().signIn("ana")).body.detail).toMatch(/^email: /);
    expect((await stranger().signIn("ana@example.com", "x".repeat(129))).body.detail).toMatch(/^password: /);
    expect((await stranger().signIn("ana@example.com", "x".repeat(20_000))).status).toBe(413);
    expect((await stranger().signIn("ana@example.com", PASSWORD, { origin: "https://other.test" })).status).toBe(403);
  });

  test("a modified cookie, or a valid cookie with an invalid key, is unauthenticated", async () => {
    const { jar, call } = await createSignedInClient(service, "jar@example.com", []);
    expect((await call("/v1/me", undefined, { authorization: "Basic cHJveHk6cHJveHk=" })).status).toBe(200);
    expect((await call("/v1/me", undefined, { authorization: "Bearer cs_wrong" })).status).toBe(401);
    for (const [name, value] of jar) jar.set(name, value.split(".")[0]);
    expect((await call("/v1/me")).status).toBe(401);
  });

  test("the database holds no usable session token", async () => {
    const { db } = service.parts;
    const { jar } = await createSignedInClient(service, "stored@example.com", []);
    const [{ token, secret }] = await db.query(
      "select token, secret from {schema}.sessions, {schema}.session_secret where user_id = 'stored@example.com'",
    );
    expect(jar.get(`${db.schema}.session_token`)).not.toContain(token);
    const cookie = `${db.schema}.session_token=${encodeURIComponent(`${token}.${await makeSignature(token, secret)}`)}`;
    expect((await stranger().call("/v1/me", undefined, { cookie })).status).toBe(401);
  });

  test("a sign-in that overlaps a password reset opens no session", async () => {
    const { db } = service.parts;
    await service.users.create({ email: "overlap@example.com", roles: [], password: PASSWORD });
    // Replaces the password after it has been verified, as a concurrent reset would.
    await db.script(`
      create function {schema}.reset_password() returns trigger language plpgsql as $$
        begin update {schema}.credentials set password = 'reset' where user_id = new.user_id; return new; end $$;
      create trigger reset_password before insert on {schema}.sessions for each row
        when (new.user_id = 'overlap@example.com') execute function {schema}.reset_password()`);
    const person = stranger();
    expect([(await person.signIn("overlap@example.com")).status, (await person.me()).status]).toEqual([401, 401]);
  });

  test("a person changes their own password, which ends their other sessions", async () => {
    const [here, there] = [await createSignedInClient(service, "own@example.com", []), stranger()];
    await there.signIn("own@example.com");
    const password = "a better password";
    expect((await here.call("/auth/password", { current: "not this one", password })).status).toBe(403);
    expect((await stranger().call("/auth/password", { current: PASSWORD, password })).status).toBe(401);
    expect((await here.call("/auth/password", { current: PASSWORD, password })).status).toBe(200);
    expect([(await here.me()).status, (await there.me()).status]).toEqual([200, 401]);
    expect((await there.signIn("own@example.com")).status).toBe(401);
    expect((await there.signIn("own@example.com", password)).status).toBe(200);
  });

  test("there is no signing up and no impersonation", async () => {
    const admin = await createSignedInClient(service, "admin@example.com", ["admin"]);
    for (const path of ["sign-up/email", "admin/impersonate-user", "update-user", "link-social", "sign-in/social"]) {
      expect((await admin.call(`/auth/${path}`, {})).status).toBe(404);
    }
  });

  test("it works under a prefix, and over https its cookie is Secure", async () => {
    await service.users.create({ email: "far@example.com", roles: [], password: PASSWORD });
    const person = createHttpClient(new Hono().route("/auth/gate", service.app).request, "https://host.test/auth/gate");
    expect((await person.signIn("far@example.com")).cookies[0]).toMatch(/; Secure$/);
    expect((await person.me()).body.id).toBe("far@example.com");
  });

  test("after ten wrong passwords even the correct one is rate-limited, regardless of headers", async () => {
    await service.users.create({ email: "guess@example.com", roles: [], password: PASSWORD });
    const guess = (n) => stranger().signIn("Guess@example.com", `guess ${n}`, { "x-forwarded-for": `192.0.2.${n}` });
    const responses = await Promise.all(Array.from({ length: 14 }, (_, n) => guess(n)));
    expect(responses.map(({ status }) => status).sort()).toEqual([...Array(10).fill(401), ...Array(4).fill(429)]);
    const refused = await stranger().signIn("guess@example.com");
    expect([refused.status, Number(refused.headers.get("retry-after")) > 0]).toEqual([429, true]);
    await advanceClock(service.parts.db, 301_000);
    expect((await stranger().signIn("guess@example.com")).status).toBe(200);
  });

  test("one peer is limited to 100 attempts a minute, across all accounts", async () => {
    await service.users.create({ email: "peer@example.com", roles: [], password: PASSWORD });
    const from = (remoteAddress) =>
      createHttpClient((url, init) => service.app.request(url, init, { incoming: { socket: { remoteAddress } } }));
    await Promise.all(Array.from({ length: 100 }, () => from("192.0.2.1").signIn("nobody@example.com")));
    expect((await from("192.0.2.1").signIn("peer@example.com")).status).toBe(429);
    expect((await from("192.0.2.2").signIn("peer@example.com")).status).toBe(200);
  });
});

test("on the embedded database a session survives a restart, and its cookie is scoped to publicUrl's path", async () => {
  const options = { stored: createEmbeddedDatabase(), publicUrl: "https://host.test/gate/" };
  const { service } = await startWithAccounts(options);
  await service.users.create({ email: "ana@example.com", roles: ["reviewer"], password: PASSWORD });
  const [cookie] = (await createHttpClient(service.app.request).signIn("ana@example.com")).cookies;
  expect(cookie).toMatch(/; Path=\/gate; .*; Secure$/);
  await service.close();
  const { http } = await startWithAccounts(options);
  expect((await http(undefined, "GET", "/v1/me", undefined, { cookie: cookie.split(";")[0] })).status).toBe(200);
});

test("a session ends after expiresIn", async () => {
  const { service } = await startWithAccounts({ signIn: { expiresIn: "1s" } });
  const ana = await createSignedInClient(service, "ana@example.com", []);
  expect(ana.jar.size).toBe(2);
  await expect.poll(async () => (await ana.me()).status).toBe(401);
});

test("with a custom identity, none of these routes exist", async () => {
  const { service, stored, get } = await startService();
  for (const path of ["/v1/sign-in", "/v1/users", "/v1/keys"]) expect((await get("admin", path)).status).toBe(404);
  expect((await createHttpClient(service.app.request).signIn("ana@example.com")).status).toBe(404);
  await service.close();
  await expect(startService({ stored, signIn: {} })).rejects.toThrow(/`signIn` is for the built-in accounts/);
});
