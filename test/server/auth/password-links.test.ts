import { afterAll, expect, test } from "vitest";
import { advanceClock } from "../../../server/store/testing.js";
import { startInbox } from "../../support/smtp.js";
import { createHttpClient, createSignedInClient, PASSWORD, startWithAccounts } from "./support.js";

const inbox = await startInbox();
const email = { smtp: inbox.url, from: "approvals@example.com" };
const { service } = await startWithAccounts({ keep: true, email, publicUrl: "http://localhost" });
const admin = await createSignedInClient(service, "admin@example.com", ["admin"]);
const guest = createHttpClient(service.app.request);
afterAll(async () => {
  await service.close();
  await inbox.close();
});

const password = "a password of my own";
const requestReset = (email: string) => guest.call("/auth/password-reset", { email });
const setPassword = async (token: string) => (await guest.call("/auth/password-link", { token, password })).status;
const listTokens = (address: string) =>
  inbox.messages.flatMap(({ to, text }) => (to.includes(address) && /#set-password=([\w-]+)/.exec(text)?.[1]) || []);

async function waitForToken(address: string, count = 1) {
  await expect.poll(() => listTokens(address)).toHaveLength(count);
  return listTokens(address).at(-1);
}

test("a reset link works once, replaces an earlier link, is not stored, and ends the sessions", async () => {
  const ana = await createSignedInClient(service, "ana@example.com", ["reviewer"]);
  await requestReset(" Ana@Example.com");
  const first = await waitForToken("ana@example.com");
  await requestReset("ana@example.com");
  const second = await waitForToken("ana@example.com", 2);
  expect(JSON.stringify(await service.parts.db.query("select * from {schema}.credentials"))).not.toContain(second);
  expect(await setPassword(first)).toBe(403);
  expect((await Promise.all([setPassword(second), setPassword(second)])).sort()).toEqual([200, 403]);
  expect((await ana.me()).status).toBe(401);
  expect((await ana.signIn("ana@example.com", PASSWORD)).status).toBe(401);
  expect((await ana.signIn("ana@example.com", password)).status).toBe(200);
});

test("a reset responds alike for an unknown address and one without a password, and is rate limited", async () => {
  await service.users.create({ email: "sso@example.com", roles: ["reviewer"] });
  for (const address of ["sso@example.com", "unknown@example.com"]) {
    const statuses = [];
    for (let index = 0; index < 4; index++) statuses.push((await requestReset(address)).status);
    expect(statuses).toEqual([200, 200, 200, 429]);
  }
  expect(
    await service.parts.db.query("select from {schema}.outbox where address like any('{sso@%,unknown@%}')"),
  ).toEqual([]);
});

test("only an admin invites, and disabling the account invalidates the link for good", async () => {
  const ben = await createSignedInClient(service, "ben@example.com", ["reviewer"]);
  expect((await ben.call("/v1/users/admin@example.com/invitation", {})).status).toBe(403);
  expect((await ben.call("/v1/keys/actions")).status).toBe(403);
  await admin.call("/v1/users/ben@example.com/invitation", {});
  const token = await waitForToken("ben@example.com");
  for (const disabled of [true, false]) await service.users.update("ben@example.com", { disabled });
  expect(await setPassword(token)).toBe(403);
});

test("a reset expires after an hour, and an invitation does not", async () => {
  await service.users.create({ email: "cy@example.com", roles: ["reviewer"], password: PASSWORD });
  await service.users.create({ email: "dee@example.com", roles: ["reviewer"] });
  await requestReset("cy@example.com");
  await admin.call("/v1/users/dee@example.com/invitation", {});
  const tokens = [await waitForToken("cy@example.com"), await waitForToken("dee@example.com")];
  await advanceClock(service.parts.db, 3_601_000);
  expect(await Promise.all(tokens.map(setPassword))).toEqual([403, 200]);
});
