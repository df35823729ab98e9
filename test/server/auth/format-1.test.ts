import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { hashPassword, makeSignature } from "better-auth/crypto";
import { expect, test } from "vitest";
import { openDatabase } from "../../../server/store/open.js";
import { createTestDatabase } from "../../support/database.js";
import { createHttpClient, PASSWORD, startWithAccounts } from "./support.js";

const SESSION_SECRET = "s".repeat(43);

test("accounts, sessions and keys of format 1 keep working, and follow the owner rules", async () => {
  const stored = createTestDatabase();
  const db = await openDatabase(stored.database, stored.schema);
  await db.script(gunzipSync(readFileSync(new URL("../../fixtures/format-1.sql.gz", import.meta.url))).toString());
  await db.script(`
    insert into {schema}.accounts (id, email, name, tenant, roles, disabled) values
      ('ana@example.com', 'ana@example.com', 'Ana', '', '{reviewer}', false),
      ('ben@example.com', 'ben@example.com', 'Ben', '', '{reviewer}', true);
    insert into {schema}.credentials (user_id, account_id, provider_id, password)
      values ('ana@example.com', 'ana@example.com', 'credential', '${await hashPassword(PASSWORD)}');
    insert into {schema}.session_secret (secret) values ('${SESSION_SECRET}');
    insert into {schema}.sessions (id, user_id, token, expires_at, created_at, updated_at)
      values ('1', 'ana@example.com', 'token', now() + interval '1 day', now(), now());
    insert into {schema}.key_holders values ('ana', ''), ('ben', ''), ('bot', '');
    insert into {schema}.api_keys (id, hash, name, tenant, roles, email) values
      ('1', '${hash("sha256", "ana")}', 'ana', '', '{reviewer}', 'ana@example.com'),
      ('2', '${hash("sha256", "ben")}', 'ben', '', '{reviewer}', 'ben@example.com'),
      ('3', '${hash("sha256", "bot")}', 'bot', '', '{reviewer}', null)`);
  await db.close();

  const { service, get } = await startWithAccounts({ stored });
  expect((await get("ana", "/v1/me")).body.person).toBe("ana@example.com");
  expect((await get("bot", "/v1/me")).body).toEqual({ id: "bot", roles: ["reviewer"] });
  expect((await get("ben", "/v1/me")).status).toBe(401);

  const signed = encodeURIComponent(`token.${await makeSignature("token", SESSION_SECRET)}`);
  const cookie = `${stored.schema}.session_token=${signed}`;
  const browser = createHttpClient(service.app.request);
  expect((await browser.call("/v1/requests", undefined, { cookie })).status).toBe(200);
  expect((await browser.signIn("ana@example.com")).body).not.toHaveProperty("mustChangePassword");

  await service.users.update("ben@example.com", { disabled: false });
  for (const id of ["ben", "ben@example.com"]) {
    expect((await service.parts.identity.find(id)).revocations).toEqual([{ at: expect.any(Number) }]);
  }
});
