import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { Problem } from "../../../nodes/common/errors.js";
import { requireExternal } from "../../../nodes/common/require-external.js";

/** The data includes every argument and result, so a new directory is private and ignored by git. */
export function createDataDirectory(directory: string) {
  if (mkdirSync(directory, { recursive: true, mode: 0o700 })) writeFileSync(join(directory, ".gitignore"), "*\n");
}

/**
 * Creates and locks `directory`, and returns the unlock function. Two engines on one directory lose rows silently.
 * The lock is on an open file, so the kernel releases it however the process exits.
 */
export function lockDirectory(directory: string): () => void {
  const { tryLock }: { tryLock(descriptor: number): boolean } = requireExternal("fs-native-extensions");
  createDataDirectory(directory);
  const descriptor = openSync(join(directory, "lock"), "a");
  if (tryLock(descriptor)) return () => closeSync(descriptor);
  closeSync(descriptor);
  throw new Problem("database_locked", {
    status: 503,
    detail: `The embedded database in ${resolve(directory)} is already in use.`,
    remedy: "Stop the other service, or set `database` to a Postgres URL, which several processes can share.",
  });
}
