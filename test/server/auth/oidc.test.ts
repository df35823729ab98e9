import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { Hono } from "hono";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { createHttpClient, PASSWORD, startWithAccounts } from "./support.js";

const HOME = "http://gate.test/approvals";
const client = { clientId: "gate", clientSecret: "a secret: with & odd+signs" };
const server = createServer();
let service: Awaited<ReturnType<typeof startWithAccounts>>["service"];
let issuer: string;
let down = false;

beforeAll(async () => {
  // The provider warns that its default settings are not for production.
  for (const level of ["warn", "info"] as const) vi.spyOn(console, level).mockImplementation(() => {});
  const { default: Provider } = await import("oidc-provider");
  await once(server.listen(0, "127.0.0.1"), "listening");
  issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const redirect_uris = ["corp", "trusted"].map((id) => `${HOME}/auth/callback/${id}`);
  const provider = new Provider(issuer, {
    clients: [{ client_id: client.clientId, client_secret: client.clientSecret, redirect_uris }],
    claims: { openid: ["sub"], email: ["email", "email_verified"] },
    // The login "subject address verified" yields those claims.
    findAccount(_context, login) {
      const [, email, verified] = login.split(" ");
      const email_verified = verified ? verified === "true" : undefined;
      return { accountId: login, claims: () => ({ sub: login, email, email_verified }) };
    },
  }).callback();
  server.on("request", (request, response) => (down ? response.writeHead(503).end() : provider(request, response)));
  const providers = [
    { id: "corp", name: "Corp", issuer: `${issuer}/`, ...client },
    { id: "trusted", name: "Trusted", issuer, ...client, trustEmail: true, domains: ["Example.com"] },
  ];
  ({ service } = await startWithAccounts({ keep: true, signIn: { password: false, providers } }));
});
afterAll(async () => {
  await service.close();
  server.close().closeAllConnections();
});

const createCookieClient = () => createHttpClient(new Hono().route("/approvals", service.app).request, HOME);

/** Submits the provider's forms, and returns the callback URL. */
async function atProvider(url: string, login: string) {
  const { call } = createHttpClient(fetch, issuer);
  while (!url.startsWith(HOME)) {
    const page = await call(url);
    const prompt = /name="prompt" value="(\w+)"/.exec(page.body)?.[1];
    const next = prompt ? await call(url, new URLSearchParams({ prompt, login, password: "any" })) : page;
    url = next.headers.get("location");
  }
  return url;
}

async function signIn(login: string, provider = "corp") {
  const person = createCookieClient();
  const { body } = await person.call(`/auth/sign-in/${provider}`, { callbackURL: `${HOME}/requests/7?error=earlier` });
  const { headers } = await person.call(await atProvider(body.url, login));
  return { landed: headers.get("location"), id: (await person.me()).body.id };
}

const refused = (error = "") => ({ landed: expect.stringContaining(`/requests/7?error=${error}`), id: undefined });

test("the methods are listed without secrets, and passwords can be disabled", async () => {
  expect((await createCookieClient().call("/v1/sign-in")).body).toEqual({
    password: false,
    providers: [
      { id: "corp", name: "Corp" },
      { id: "trusted", name: "Trusted" },
    ],
  });
  await service.users.create({ email: "typed@example.com", roles: [], password: PASSWORD });
  expect((await createCookieClient().signIn("typed@example.com")).status).toBe(403);
});

test("a user with an account is signed in and redirected to the original page, and no token is stored", async () => {
  await service.users.create({ email: "ana@example.com", roles: ["reviewer"] });
  const arrived = { landed: `${HOME}/requests/7`, id: "ana@example.com" };
  expect(await signIn("1 Ana@Example.com true")).toEqual(arrived);
  expect(await signIn("1 Ana@Example.com true")).toEqual(arrived);
  const [row] = await service.parts.db.query("select * from {schema}.credentials where provider_id = 'corp'");
  expect(Object.keys(row).join()).not.toMatch(/token/);
});

test("the provider's other users get no account", async () => {
  expect(await signIn("2 new@example.com true")).toEqual(refused("signup_disabled"));
  expect((await service.users.list()).map(({ id }) => id)).not.toContain("new@example.com");
});

test("an address is accepted only if the provider is trusted for it", async () => {
  for (const email of ["kim@example.com", "kim@other.test"]) await service.users.create({ email, roles: [] });
  expect(await signIn("3 kim@example.com false")).toEqual(refused("account_not_linked"));
  expect(await signIn("3 kim@example.com")).toEqual(refused("account_not_linked"));
  expect(await signIn("3 \u212Aim@example.com true")).toEqual(refused("account_not_linked"));
  expect(await signIn("3 kim@example.com false", "trusted")).toEqual(refused("account_not_linked"));
  expect(await signIn("3 kim@other.test true", "trusted")).toEqual(refused("account_not_linked"));
  expect((await signIn("3 kim@example.com", "trusted")).id).toBe("kim@example.com");
});

test("an address reassigned to another subject is refused until the account is disabled and enabled", async () => {
  await service.users.create({ email: "lee@example.com", roles: [] });
  expect((await signIn("4 lee@example.com true")).id).toBe("lee@example.com");
  expect(await signIn("5 lee@example.com true")).toEqual(refused());
  await service.users.update("lee@example.com", { disabled: true });
  expect(await signIn("4 lee@example.com true")).toEqual(refused());
  await service.users.update("lee@example.com", { disabled: false });
  expect((await signIn("5 lee@example.com true")).id).toBe("lee@example.com");
});

test("the callback works only in the browser that started the sign-in", async () => {
  await service.users.create({ email: "max@example.com", roles: [] });
  const { body } = await createCookieClient().call("/auth/sign-in/corp", {});
  const other = createCookieClient();
  const { headers } = await other.call(await atProvider(body.url, "6 max@example.com true"));
  expect([headers.get("location"), (await other.me()).status]).toEqual([`${HOME}/?error=state_mismatch`, 401]);
});

test.each(["https://other.test/approvals/", "//other.test", "/approvals-not", "../x", "javascript:1", "http://"])(
  "%s is no page to come back to",
  async (callbackURL) => {
    expect((await createCookieClient().call("/auth/sign-in/corp", { callbackURL })).body.detail).toMatch(
      /^callbackURL/,
    );
  },
);

test("an unavailable provider is named in the error, and works again after it recovers", async () => {
  down = true;
  const { status, body } = await createCookieClient().call("/auth/sign-in/corp", {});
  down = false;
  expect([status, body.detail]).toEqual([502, "The provider Corp did not respond."]);
  expect((await createCookieClient().call("/auth/sign-in/corp", {})).status).toBe(200);
});

test.each([
  [{ password: false }, /`providers` must not be empty/],
  [{ providers: [{ id: "a", name: "A", issuer: "http://id.test", ...client }] }, /issuer: use https/],
  [{ providers: [{ id: "credential", name: "A", issuer: "https://id.test", ...client }] }, /reserved/],
  [{ expiresIn: "2y" }, /400 days/],
])("signIn: %j stops start-up", async (signIn, message) => {
  await expect(startWithAccounts({ signIn })).rejects.toThrow(message);
});
