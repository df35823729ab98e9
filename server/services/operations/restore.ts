import { randomUUID } from "node:crypto";
import { rmSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Logger } from "pino";
import type { Clock } from "../../store/clock.js";
import type { Db } from "../../store/db.js";
import { type Origin, readOrigin, recordFileFingerprint } from "../../store/origin.js";
import { assertNotMoved } from "./database-checks.js";

/** Copying a file changes its fingerprint. A rename, a restart or a change of owner does not. */
function getFileFingerprint(dataDirectory: string, name: string): string | undefined {
  const stats = statSync(join(dataDirectory, name), { bigint: true, throwIfNoEntry: false });
  return stats && `${name} ${stats.ino} ${stats.birthtimeNs} ${stats.mtimeNs}`;
}

/** Replaces an empty marker file at each start, so that a backup copied over the directory must recreate its own. */
async function detectDirectoryCopy(db: Db, dataDirectory: string) {
  const { files } = await readOrigin(db);
  const [previousName, name] = [files && basename(files.split(" ")[0] ?? ""), `opened-${randomUUID()}`];
  writeFileSync(join(dataDirectory, name), "", { flush: true });
  await recordFileFingerprint(
    db,
    getFileFingerprint(dataDirectory, name) as string,
    Boolean(previousName && getFileFingerprint(dataDirectory, previousName) !== files),
  );
  if (previousName?.startsWith("opened-")) rmSync(join(dataDirectory, previousName), { force: true });
}

export async function detectRestore(db: Db): Promise<Origin> {
  if (db.directory) await detectDirectoryCopy(db, join(db.directory, "postgres"));
  return readOrigin(db);
}

const WARNING_PERIOD_MS = 7 * 24 * 60 * 60 * 1000;

/** Detects a restore at start-up. Its consequences are in nodes/domain/restore.ts. */
export async function checkDatabaseOrigin({ db, logger, clock }: { db: Db; logger: Logger; clock: Clock }) {
  await assertNotMoved(db);
  const { restoredAt } = await detectRestore(db);
  if (restoredAt && clock.now() < restoredAt.getTime() + WARNING_PERIOD_MS) {
    logger.warn(
      { restoredAt },
      "The database is a restored copy; its open requests are reconciled before they execute",
    );
  }
}
