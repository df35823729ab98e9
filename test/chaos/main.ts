// `npm run chaos`. See docs/chaos.md.
import { createWriteStream, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { InvalidArgumentError, Option, program } from "commander";
import { runChaos } from "./run.js";
import { SAFEGUARD_REMOVALS } from "./sabotage.js";

function count(text: string) {
  if (/^[1-9]\d{0,8}$/.test(text.trim())) return Number(text);
  throw new InvalidArgumentError("Expected a positive integer.");
}

const options = program
  .name("npm run chaos --")
  .description("Runs three replicas through faults on a throw-away Postgres, and checks the guarantees.")
  .option("--seed <number>", "chooses the calls, the review scenarios and the order of faults", count, 1)
  .option("--approvals <number>", "approved calls that must take effect", count, 10_000)
  .option("--faults <number>", "faults to inject", count, 200)
  .option("--minutes <number>", "stop after this long, and check what has been done", count)
  .addOption(
    new Option("--without <safeguard>", "remove one, to see the checker fail").choices(Object.keys(SAFEGUARD_REMOVALS)),
  )
  .parse()
  .opts();

const directory = mkdtempSync(join(tmpdir(), "countersign-chaos-"));
const { findings, statistics, evidence } = await runChaos({
  ...options,
  log: createWriteStream(join(directory, "replicas.log")),
  onFault: ({ family, name, faults, approvals }) =>
    console.error(`${faults} faults, ${approvals} approvals: ${family}, ${name}`),
});
writeFileSync(join(directory, "run.json"), JSON.stringify({ findings, statistics, ...evidence }));

console.log(JSON.stringify({ seed: options.seed, ...statistics, findings: findings.length }, null, 2));
for (const { kind, about, detail } of findings.slice(0, 50)) console.error(`${kind}: ${about}: ${detail}`);
console.error(`The replicas' log, and all that the checker compared, are in ${directory}`);
process.exit(findings.length ? 1 : 0);
