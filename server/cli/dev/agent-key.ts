import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hashKeySecret } from "../../auth/built-in.js";
import type { Parts } from "../../composition.js";
import { findKeysByHash } from "../../store/keys.js";

/** Returns the secret of the key `dev-agent`. It is kept beside the database, so that a client needs it only once. */
export async function loadAgentKey({ db, accounts }: Pick<Parts, "db" | "accounts">): Promise<string> {
  const file = db.directory && join(db.directory, "dev-agent-key");
  const stored = file && existsSync(file) && readFileSync(file, "utf8");
  if (stored && (await findKeysByHash(db, hashKeySecret(stored))).length) return stored;
  const { secret } = await accounts.createKey({ channel: "cli" }, { name: "dev-agent", roles: ["agent"] });
  if (file) writeFileSync(file, secret, { mode: 0o600 });
  return secret;
}
