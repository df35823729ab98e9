import { existsSync } from "node:fs";
import { findChromium, findPostgres, findProgram } from "./programs.js";

const { env } = process;
export const isCi = !["", "0", "false"].includes(env.CI ?? "");
const postgres = Boolean(env.COUNTERSIGN_TEST_DATABASE_URL || findPostgres());

/** External requirements of test files, by file name. */
const requirements = [
  { files: "test/**/*.pg.test.ts", met: postgres, remedy: "install Postgres, or set COUNTERSIGN_TEST_DATABASE_URL" },
  {
    files: "test/**/*.pgbouncer.test.ts",
    met: postgres && findProgram("pgbouncer"),
    remedy: "install Postgres and PgBouncer",
  },
  { files: "test/**/*.cluster.test.ts", met: findPostgres(), remedy: "install Postgres's server binaries" },
  { files: "test/**/*.imap.test.ts", met: findProgram("dovecot"), remedy: "install Dovecot" },
  { files: "test/browser/**", met: findChromium(), remedy: "install Chromium, or set CHROMIUM to its path" },
  {
    files: "test/**/*.corpus.test.ts",
    met: env.MAIL_CORPUS && existsSync(env.MAIL_CORPUS),
    remedy: "set MAIL_CORPUS to a directory of real mail",
    // The corpus cannot be published, so CI may run without it.
    isOptional: !env.MAIL_CORPUS,
  },
  {
    files: "test/package/**",
    met: isCi || process.argv.some((argument) => argument.includes("test/package")),
    remedy: "they install from the npm registry; run `npm test -- test/package`",
  },
];

export const unmetRequirements = requirements.filter(({ met }) => !met);
