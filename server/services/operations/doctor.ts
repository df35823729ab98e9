// The checks of `countersign doctor`. Each reports a status and, on failure, a remedy.

import type { Registry } from "../../runner/registry.js";
import type { Db } from "../../store/db.js";
import { readGauges, readThreadGroups } from "../../store/gauges.js";
import { FORMAT, readFormat } from "../../store/migrate.js";
import { readOrigin } from "../../store/origin.js";
import { readOutboxLag } from "../../store/outbox.js";
import { readLastSealKey } from "../../store/seals.js";
import { readSettings } from "../../store/settings.js";
import { loadSealKey } from "../audit/key.js";

export interface Check {
  name: string;
  level: "ok" | "warn" | "fail";
  detail: string;
}

/** Reports the first of `failures` whose condition is truthy, or else `okDetail`. */
function createCheck(
  name: string,
  okDetail: string,
  ...failures: [condition: unknown, Check["level"], detail: string][]
): Check {
  const [, level = "ok", detail = okDetail] = failures.find(([condition]) => condition) ?? [];
  return { name, level, detail };
}

const MIN_POSTGRES_VERSION = 15;
const SLOW_OUTBOX_MS = 5 * 60 * 1000;

/** Read-only checks that work on an unmigrated database. */
export async function checkDatabase(db: Db): Promise<Check[]> {
  const { version, encoding, readOnly, unsafe } = await readSettings(db);
  const format = await readFormat(db);
  return [
    createCheck(
      "database",
      `Postgres ${version}${db.embedded ? ", embedded" : ""}.`,
      [version < MIN_POSTGRES_VERSION, "fail", `Postgres ${version} is too old. Use ${MIN_POSTGRES_VERSION} or later.`],
      [readOnly, "fail", "It is read-only. Set `database` to the primary."],
      [encoding !== "UTF8", "fail", `Its encoding is ${encoding}. Create the database with UTF8.`],
      [unsafe.length, "fail", `A crash can lose a claim and run its call again. Turn on ${unsafe.join(" and ")}.`],
    ),
    createCheck(
      "migrations",
      `At format ${format}.`,
      [format < FORMAT, "fail", `At format ${format} of ${FORMAT}. Run \`countersign migrate\`, or start the service.`],
      [format > FORMAT, "fail", `At format ${format}, and this version knows only ${FORMAT}. Upgrade Countersign.`],
    ),
  ];
}

type Dependencies = { db: Db; registry: Registry; options: { auditKey?: string } };

export async function checkPendingWork({ db, registry, options }: Dependencies): Promise<Check[]> {
  const { waiting, unknown, replicas } = await readGauges(db);
  const { restoredAt, seesTimeline } = await readOrigin(db);
  const outbox = await readOutboxLag(db);
  const [key, sealedWith] = [loadSealKey(db, options.auditKey), await readLastSealKey(db)];
  const unsupportedGroups = (await readThreadGroups(db)).filter(
    ({ needs }) => registry.findMissingCapabilities(needs).length,
  );
  const describeGroups = (groups: typeof unsupportedGroups) => {
    const missingCapabilities = [...new Set(groups.flatMap(({ needs }) => registry.findMissingCapabilities(needs)))]
      .slice(0, 10)
      .join(", the ");
    return `${groups.reduce((sum, { count }) => sum + count, 0)}, such as ${groups[0]?.example}, need the ${missingCapabilities}.`;
  };
  const stranded = unsupportedGroups.filter(({ served }) => !served);
  return [
    createCheck(
      "threads",
      "None is stranded.",
      [
        stranded.length,
        "fail",
        `Stranded: ${describeGroups(stranded)} Deploy a version that registers the action, or cancel them.`,
      ],
      [
        unsupportedGroups.length,
        "warn",
        `Deploying this configuration would strand threads: ${describeGroups(unsupportedGroups)}`,
      ],
    ),
    createCheck("requests", `${waiting} waiting for a decision.`, [
      unknown,
      "warn",
      `${unknown} with an unknown outcome. See \`countersign requests list --outcome unknown\`.`,
    ]),
    createCheck("replicas", db.embedded ? "The embedded database has one at a time." : `${replicas} alive.`, [
      !replicas && !db.embedded,
      "warn",
      "None is alive, so nothing runs, expires or is sent.",
    ]),
    createCheck(
      "outbox",
      `${outbox.queued} queued.`,
      [
        outbox.oldestMs > SLOW_OUTBOX_MS,
        "warn",
        `A notification has waited ${Math.floor(outbox.oldestMs / 60_000)} minutes.`,
      ],
      [outbox.failed, "warn", `${outbox.failed} failed or bounced.`],
    ),
    createCheck(
      "seals",
      `Made with the key ${key.id}.`,
      [
        (sealedWith ?? key.id) !== key.id,
        "warn",
        "The latest was not made with this key. If the key has changed, run `countersign audit adopt`.",
      ],
      [
        !key.id,
        "warn",
        "There is no key, so whoever can write to the database can seal it. Set COUNTERSIGN_AUDIT_KEY.",
      ],
    ),
    createCheck(
      "restore",
      restoredAt ? `The last was noticed at ${restoredAt.toISOString()}.` : "None has been noticed.",
      [!seesTimeline, "warn", "This server hides its timeline. After a recovery, run `countersign restore declare`."],
    ),
  ];
}
