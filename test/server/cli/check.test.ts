import { Command } from "commander";
import { deny, rule } from "countersign";
import { mailera, sendFromMailbox } from "countersign/actions";
import { afterAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { registerCheckCommands } from "../../../server/cli/check.js";
import { loadOptions } from "../../../server/cli/config.js";
import { Options } from "../../../server/options.js";
import { createProject, runCli } from "../../support/cli.js";
import { startMailbox } from "../../support/providers/mailbox.js";

// The command makes a new database in memory, which takes seconds. Only the first test pays for that.
vi.mock("../../../server/cli/config.js", () => ({ loadOptions: vi.fn() }));
vi.mock("../../../server/testing/service.js", async (original) => {
  const [{ testService }, { createTestDatabase: testDatabase }] = [
    await original(),
    await import("../../support/database.js"),
  ];
  return { testService: (options) => testService({ ...options, ...testDatabase() }) };
});

const provider = await startMailbox();
afterAll(provider.close);
beforeEach(() => {
  provider.sends.length = 0;
});
const message = { to: ["ana@example.com"], subject: "Check", text: "Hello" };
const box = { url: provider.url, id: "box", from: "help@example.com" };

async function ending(running, end) {
  await expect.poll(() => provider.sends, { timeout: 100_000 }).toHaveLength(1);
  Object.assign(provider.sends[0], end);
  return running;
}

/** Runs the command in this process. */
async function check(name, args, ...flags) {
  vi.mocked(loadOptions).mockResolvedValue(
    Options.parse({
      actions: [sendFromMailbox({ mailbox: mailera(box), sendKey: provider.sendKey })],
      policy: rule("inside", { recipients: { outside: "example.com" } }, deny("Only our own.")),
    }),
  );
  const writes = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, "write").mockReturnValue(true));
  onTestFinished(() => {
    for (const write of writes) write.mockRestore();
    process.exitCode = undefined;
  });
  const program = new Command();
  registerCheckCommands(program);
  await program.parseAsync(["check", name, "--args", JSON.stringify(args), ...flags], { from: "user" });
  return writes[0].mock.calls.join("");
}

test("one confirmed call is shown, made, and followed to its end", { timeout: 120_000 }, async () => {
  const cwd = createProject({
    "call.json": `\ufeff${JSON.stringify(message)}\r\n`,
    "countersign.config.ts": `
      import { mailera, sendFromMailbox } from "countersign/actions";
      const mailbox = mailera(${JSON.stringify(box)});
      export default { actions: [sendFromMailbox({ mailbox, sendKey: "${provider.sendKey}" })] };`,
  });
  const running = runCli(["check", "send_email", "--yes", "--args", "@call.json"], { cwd });
  const { code, stdout, stderr } = await ending(running, { status: "sent" });
  expect([code, provider.sends.length]).toEqual([0, 1]);
  expect(stderr).toContain('"from": "help@example.com"');
  expect(stdout).toMatch(/approved, succeeded\nProvider's id +snd_1/);
  expect(stdout + stderr).not.toContain(provider.sendKey);
});

test("a call that fails gives its reason, and exits with 1", async () => {
  const report = await ending(check("send_email", message, "--yes"), { status: "failed", error: "Mailbox full" });
  expect([report, process.exitCode]).toEqual([expect.stringMatching(/approved, failed\nReason +Mailbox full/), 1]);
});

test.each([
  ["send_email", message, [], /Add --yes/],
  ["send_email", { ...message, to: ["x@else.test"] }, ["--yes"], /The policy denies this call: Only our own/],
  ["send_emial", message, ["--yes"], /The configuration has: send_email/],
])("%s with %j and %j sends nothing", async (name, args, flags, why) => {
  await expect(check(name, args, ...flags)).rejects.toThrow(why);
  expect(provider.sends).toEqual([]);
});
