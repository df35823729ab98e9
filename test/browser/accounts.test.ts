import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, expect, test, vi } from "vitest";
import { samples } from "./samples.js";
import { expectAccessible, expectText, getButton, getRegion, PREFIX, startInspector } from "./support.js";

const company = createServer();
await once(company.listen(0, "127.0.0.1"), "listening");
afterAll(() => company.close().closeAllConnections());
const corp = { id: "corp", name: "Corp", issuer: `http://127.0.0.1:${company.address().port}` };
const { open, service, post, origin } = await startInspector((publicUrl) => ({
  publicUrl,
  identity: undefined,
  signIn: { providers: [{ ...corp, clientId: "gate", clientSecret: "secret" }] },
}));

const password = "correct horse battery";
const proposal = { action: "refund", args: samples.refund };
const addUser = (email, role) => service.users.create({ email, roles: [role], password });

async function signIn(page, email, typed = password) {
  await page.getByLabel("Email").fill(email);
  await page.getByLabel("Password").fill(typed);
  await getButton(page, "Sign in").click();
}

test("a deep link leads through signing in to a decision", async () => {
  await addUser("ana@example.com", "reviewer");
  const { secret } = await service.keys.create({ name: "linker", roles: ["agent"] });
  const { body: request } = await post(secret, "/v1/requests", proposal);
  const page = await open(undefined, `/requests/${request.id}?version=1`);
  await signIn(page, "ana@example.com", "a wrong password");
  await expectText(page.getByRole("alert"), /password/i);
  await expectAccessible(page);
  await signIn(page, " Ana@Example.com ");
  await getButton(page, /^Approve/).click();
  await expectText(getRegion(page, "Outcome"), "Succeeded");
  expect(new URL(page.url()).search).toBe("?version=1");
  expect(await page.getByRole("link", { name: "People" }).count()).toBe(0);
});

test("an OIDC provider signs in users who have an account, and others see an error", async () => {
  // It logs warnings that its quick-start settings are not for production.
  for (const level of ["warn", "info"]) vi.spyOn(console, level).mockImplementation(() => {});
  const { default: Provider } = await import("oidc-provider");
  const provider = new Provider(corp.issuer, {
    clients: [{ client_id: "gate", client_secret: "secret", redirect_uris: [`${origin}${PREFIX}/auth/callback/corp`] }],
    claims: { openid: ["sub"], email: ["email", "email_verified"] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, email) => ({ accountId: email, claims: () => ({ sub: email, email, email_verified: true }) }),
  });
  const accountId = "sso@example.com";
  company.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return provider.callback()(request, response);
    const grant = new provider.Grant({ accountId, clientId: "gate" });
    grant.addOIDCScope("openid email");
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  });

  const page = await open(undefined, "/history?tier=send");
  await getButton(page, "Continue with Corp").click();
  await page.getByText("There is no account for that address").waitFor();
  await service.users.create({ email: accountId, roles: ["reviewer"] });
  await getButton(page, "Continue with Corp").click();
  await page.getByRole("heading", { name: "History" }).waitFor();
  expect(page.url()).toBe(`${origin}${PREFIX}/history?tier=send`);
});

test("an admin adds a person, changes their roles, and creates and revokes a key", async () => {
  await addUser("root@example.com", "admin");
  const page = await open(undefined, "/people");
  await signIn(page, "root@example.com");
  await getButton(page, "Add a person").click();
  await page.getByLabel("Email").fill("ben@example.com");
  await page.keyboard.press("Enter");
  await page.locator("[type=password]:invalid:focus").waitFor();
  await page.getByLabel("Sign-in").selectOption("provider");
  await page.getByLabel("Name").fill("ben@example.com");
  await page.keyboard.press("Enter");
  const ben = page.getByRole("listitem").filter({ hasText: "ben@" });
  await getButton(ben, "Change").click();
  await ben.getByLabel("reviewer").uncheck();
  await ben.getByLabel("auditor").check();
  await getButton(ben, "Define a new role").click();
  await ben.getByLabel("New role").fill("finance");
  await page.keyboard.press("Enter");
  await expectText(ben, "ben@example.com auditor finance Change");

  await getButton(page, "New key").click();
  await page.getByLabel("refund").check();
  await expectAccessible(page);
  await page.getByLabel("Name").fill("mailer");
  await page.keyboard.press("Enter");
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await getButton(page, "Copy key").click();
  await getButton(page, "Copied").waitFor();
  const key = await page.evaluate("navigator.clipboard.readText()");
  expect((await post(key, "/v1/requests", proposal)).body.requester).toBe("mailer");
  await expectAccessible(page);
  const mailer = page.getByRole("listitem").filter({ hasText: "mailer" });
  await getButton(mailer, "Revoke").click();
  await getButton(mailer, "Revoke permanently").click();
  await expectText(mailer, /key_\w+ No owner · only refund Created .* last used .*Revoked/);
  expect((await post(key, "/v1/requests", proposal)).status).toBe(401);
});

test("a person changes their password, and signs out", async () => {
  await addUser("cy@example.com", "reviewer");
  const page = await open(undefined, "/");
  await signIn(page, "cy@example.com");
  await getButton(page, /^Signed in as/).click();
  await getButton(page, "Change password").click();
  await page.getByLabel("Current password").fill(password);
  await page.getByLabel("New password").fill("another long password");
  await page.keyboard.press("Enter");
  await expectText(page.getByRole("alert"), "Your password was changed");
  await getButton(page, "Sign out").click();
  await signIn(page, "cy@example.com", "another long password");
  await getButton(page, /^Signed in as/).waitFor();
});

test("a People page that was opened earlier cannot enable an account that another admin disabled", async () => {
  await addUser("stale-admin@example.com", "admin");
  const { id } = await addUser("dee@example.com", "reviewer");
  const { secret } = await service.keys.create({ name: "other-admin", roles: ["admin"] });
  const page = await open(undefined, "/people");
  await signIn(page, "stale-admin@example.com");
  const row = page.getByRole("listitem").filter({ hasText: "dee@" });
  async function saveName() {
    await row.getByLabel("Name").fill("Dee Novak");
    const [request] = await Promise.all([page.waitForRequest("**/v1/users/*"), page.keyboard.press("Enter")]);
    return request.postDataJSON();
  }
  await getButton(row, "Change").click();
  expect((await post(secret, `/v1/users/${id}`, { disabled: true })).status).toBe(200);
  expect(await saveName()).toEqual({ version: expect.any(Number), name: "Dee Novak" });
  await expectText(row, /^dee@example.com Disabled.*nothing was saved/);

  await getButton(row, "Back").click();
  await getButton(row, "Change").click();
  await saveName();
  await expectText(row, "Dee Novak Disabled");
});

test("a password that an admin set must be changed at sign-in, which then leads to the requested page", async () => {
  const { secret } = await service.keys.create({ name: "onboarding", roles: ["admin"] });
  await post(secret, "/v1/users", { email: "eli@example.com", roles: ["reviewer"], password });
  const page = await open(undefined, "/history");
  await signIn(page, "eli@example.com");
  await page.getByRole("heading", { name: "Choose your own password" }).waitFor();
  await expectAccessible(page);
  await page.getByLabel("Current password").fill(password);
  await page.getByLabel("New password").fill("known only to its owner");
  await page.keyboard.press("Enter");
  await expectText(page.getByRole("status"), "Your password was changed");
  await page.getByRole("heading", { name: "History" }).waitFor();
});
