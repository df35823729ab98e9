// A mock provider, because a conforming one cannot be made to disagree with itself or to issue as Google.
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createHttpClient, PASSWORD, startWithAccounts } from "./support.js";

const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const encodeJson = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
let server;
let started;
let origin;
let current;

const getIssuer = (id) => (id.startsWith("google") ? "https://accounts.google.com" : `${origin}/${id}`);

const provider = new Hono()
  .get("/:id/.well-known/openid-configuration", (c) =>
    c.json({
      issuer: getIssuer(c.req.param("id")),
      authorization_endpoint: `${origin}/authorize`,
      token_endpoint: `${origin}/token`,
      userinfo_endpoint: `${origin}/userinfo`,
      jwks_uri: `${origin}/jwks`,
      id_token_signing_alg_values_supported: ["RS256"],
    }),
  )
  .get("/jwks", (c) => c.json({ keys: [{ ...publicKey.export({ format: "jwk" }), kid: "1", alg: "RS256" }] }))
  .get("/userinfo", (c) => (current.userInfo ? c.json(current.userInfo) : c.json({}, 503)))
  .post("/token", (c) => {
    const payload = `${encodeJson({ alg: "RS256", kid: "1" })}.${encodeJson(current.idToken)}`;
    const signature = sign("sha256", Buffer.from(payload), privateKey).toString("base64url");
    return c.json({ access_token: "access", token_type: "Bearer", id_token: `${payload}.${signature}` });
  });

beforeAll(async () => {
  server = serve({ fetch: provider.fetch, port: 0, hostname: "127.0.0.1", overrideGlobalObjects: false });
  await once(server, "listening");
  origin = `http://127.0.0.1:${server.address().port}`;
  const settings = { plain: {}, trusted: { trustEmail: true }, google: { domains: ["example.com"] }, "google-all": {} };
  const providers = Object.entries(settings).map(([id, options]) => ({
    ...{ id, name: id, issuer: `${origin}/${id}`, clientId: "gate", clientSecret: "secret" },
    ...options,
  }));
  started = await startWithAccounts({ keep: true, signIn: { providers } });
});
afterAll(async () => {
  await started.service.close();
  server.close();
});

async function signInWithClaims(id, email, idToken, userInfo) {
  const person = createHttpClient(started.service.app.request);
  const { searchParams } = new URL((await person.call(`/auth/sign-in/${id}`, {})).body.url);
  const iat = Math.floor(Date.now() / 1000);
  const standard = { iss: getIssuer(id), aud: "gate", iat, exp: iat + 60, nonce: searchParams.get("nonce") };
  current = {
    idToken: { ...standard, sub: email, email, ...idToken },
    userInfo: userInfo && { sub: email, email, ...userInfo },
  };
  await person.call(`/auth/callback/${id}?code=code&state=${searchParams.get("state")}`);
  return person;
}

test.each([
  ["plain", {}, { email_verified: true }, 200],
  ["plain", { email: undefined }, { email_verified: "true" }, 200],
  ["plain", { xms_edov: true }, {}, 200],
  ["plain", { email_verified: true }, null, 200],
  ["plain", {}, {}, 401],
  ["plain", { email_verified: true }, { email_verified: false }, 401],
  ["plain", {}, { email_verified: true, sub: "other" }, 401],
  ["plain", {}, { email_verified: true, email: "other@example.com" }, 401],
  ["trusted", {}, {}, 200],
  ["trusted", {}, { email_verified: false }, 401],
  ["trusted", { xms_edov: false }, {}, 401],
  ["trusted", { xms_edov: "0" }, {}, 401],
  ["trusted", {}, null, 401],
  ["google", { email_verified: true, hd: "example.com" }, {}, 200],
  ["google", { email_verified: true }, {}, 401],
  ["google", { email_verified: true, hd: "other.test" }, {}, 401],
  ["google-all", { email_verified: true }, {}, 401],
])("provider %s with ID token %j and userinfo %j returns %i", async (id, idToken, userInfo, expected) => {
  const email = `${crypto.randomUUID()}@example.com`;
  await started.service.users.create({ email, roles: [] });
  expect((await (await signInWithClaims(id, email, idToken, userInfo)).me()).status).toBe(expected);
});

test("linking is audited once, and a provider's session needs no password change", async () => {
  const { service, post } = started;
  const email = "linked@example.com";
  const { secret } = await service.keys.create({ name: "root", roles: ["admin"] });
  await post(secret, "/v1/users", { email, roles: ["reviewer"], password: PASSWORD });
  await signInWithClaims("plain", email, { email_verified: true }, {});
  const person = await signInWithClaims("plain", email, { email_verified: true }, {});
  expect((await person.call("/v1/requests")).status).toBe(200);
  const rows = await service.parts.db.query("select body from {schema}.events where body like $1 order by seq", [
    `%${email}%`,
  ]);
  expect(rows.map(({ body }) => JSON.parse(body).type)).toEqual(["account.created", "account.linked"]);
});
