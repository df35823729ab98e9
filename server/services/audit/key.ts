import { createHmac, randomBytes } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Db } from "../../store/db.js";

/** The HMAC key of seals. It is never stored in the database, since it protects against database writers. */
export class SealKey {
  /** A fingerprint of the secret. Empty if there is no secret, in which case anyone can forge seals. */
  readonly id: string;
  readonly #secret: string;

  constructor(secret = "") {
    this.#secret = secret;
    this.id = secret && this.sign("id", "").slice(0, 8);
  }

  sign(purpose: "id" | "seal" | "head", hash: string): string {
    return createHmac("sha256", this.#secret).update(`${purpose} ${hash}`).digest("hex");
  }
}

export const getKeyFilePath = (directory: string) => join(directory, "audit.key");

/** The configured key, or the embedded database's own. Replicas share no disk, so none is generated for Postgres. */
export function loadSealKey({ directory: folder }: Db, configuredSecret: string | undefined): SealKey {
  if (configuredSecret || !folder) return new SealKey(configuredSecret);
  const file = getKeyFilePath(folder);
  if (!existsSync(file)) {
    writeFileSync(`${file}.new`, `${randomBytes(32).toString("base64url")}\n`, { mode: 0o600, flush: true });
    renameSync(`${file}.new`, file);
  }
  return new SealKey(readFileSync(file, "utf8").trim());
}
