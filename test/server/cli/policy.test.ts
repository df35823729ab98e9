import { allow, budget, defineAction, review, rule, strictest } from "countersign";
import { expect, test } from "vitest";
import { z } from "zod";
import { replayCalls } from "../../../server/cli/replay.js";
import { iteratePastCalls } from "../../../server/store/history.js";
import { createProject, runCli } from "../../support/cli.js";
import { createTestDatabase } from "../../support/database.js";
import { startKit } from "../../support/kit.js";
import { createRecordingAction, startService } from "../../support/service.js";

const stored = createTestDatabase();
const cwd = createProject({
  "countersign.config.ts": `
    import { allow, budget, defineAction, review, rule, strictest } from "countersign";
    const refund = defineAction({
      name: "refund", tier: "purchase", schema: { type: "object" },
      resolve: ({ cents }) => ({ cents: cents + 1 }), execute: () => console.log("executed"),
    });
    export default {
      ...${JSON.stringify(stored)},
      actions: [refund],
      policy: strictest(
        rule("small", { amount: { of: "cents", under: 500 } }, budget({ name: "b", amount: "cents", limit: 900, window: "1d" })),
        strictest(rule("new staff", { requester: { role: "trainee" } }, review({ roles: ["lead"], expiresIn: "90m" }))),
      ),
    };`,
  "draft.ts": `
    import { deny, rule } from "countersign";
    export default rule("large", { amount: { of: "cents", over: 1000 } }, deny());`,
});

test("explain names each rule that answers, and the ruling, from the final arguments", {
  timeout: 120_000,
}, async () => {
  const explain = (...flags) => runCli(["policy", "explain", ...flags], { cwd });
  const [both, small] = await Promise.all([
    explain("refund", "--args", '{"cents":99}', "--role", "agent,trainee"),
    explain("refund", "--args", '{"cents":99}'),
  ]);
  expect(both.stderr + small.stderr).toBe("");
  expect(both.stdout).toMatch(
    /Matches +small: allow\nMatches +new staff: .*\nRuling +review by 1 of role lead, expires in 90m\nRule +new staff/,
  );
  expect(small.stdout).toMatch(/Spends +100 of 900 in 1d, from b\nPast that +review by 1 of role reviewer/);
  expect(both.stdout + small.stdout).not.toContain("executed");
});

test("replay lists the past calls that a draft would rule on otherwise", async () => {
  const { service, post, read } = await startService({ stored, actions: [createRecordingAction()] });
  const propose = async (cents) => (await post("bot", "/v1/requests", { action: "refund", args: { cents } })).body;
  const [, large] = [await propose(700), await propose(5000)];
  expect((await read(large)).status).toBe("pending");
  await service.close();
  const { code, stdout } = await runCli(["policy", "replay", "draft.ts", "--fail-on-change"], { cwd });
  expect(code).toBe(1);
  expect(stdout).toMatch(
    new RegExp(`${large.id} +refund +pending +review by 1 of role reviewer +deny +large\n\n1 of 2 rulings`),
  );
});

const daily = (limit) => rule("small", {}, budget({ name: "b", amount: "cents", limit, window: "1d" }));
const refund = defineAction({ name: "refund", tier: "purchase", schema: z.object({ cents: z.int() }), execute() {} });
const kit = await startKit({ actions: [refund], policy: daily(25) });

test("replay counts budgets as the ledger would, over more than one page", async () => {
  const made = [];
  for (let day = 0; day < 2; day++) {
    for (let call = 0; call < 27; call++) made.push((await kit.propose(refund, { cents: 1 })).id);
    await kit.clock.advance("25h");
  }
  const changesUnder = async (policy, days = 30) =>
    (await replayCalls(policy, iteratePastCalls(kit.db, days * 86_400_000))).changes;
  expect(await changesUnder(daily(25))).toEqual([]);
  expect(await changesUnder(daily(24))).toMatchObject(
    [24, 51].map((at) => ({ id: made[at], before: "allow", rule: "small" })),
  );
  expect((await changesUnder(() => allow())).map(({ id }) => id)).toEqual([25, 26, 52, 53].map((at) => made[at]));
  expect(
    await changesUnder(
      strictest(() => review({ quorum: 2 })),
      2,
    ),
  ).toHaveLength(27);
  expect((await changesUnder(() => false))[0].after).toMatch(/^throws: it returned false/);
});
