import { Readable } from "node:stream";
import { Command } from "commander";
import { expect, onTestFinished, test, vi } from "vitest";
import { createProject } from "../../support/cli.js";

const encodeWindows1252 = (text: string) => Buffer.from(text, "latin1");
const directory = createProject({
  "args.json": encodeWindows1252('{ "name": "Zoë" }'),
  "utf16.json": Buffer.from('\ufeff{ "name": "Zoë" }', "utf16le"),
  "legacy.config.ts": encodeWindows1252('export default { schema: "Zoë" };'),
  "valid.config.ts": "export default {};",
  cursor: encodeWindows1252("ë"),
});

async function runCommand(...args: string[]) {
  const exported = await import(`../../../server/cli/${args[0]}.ts`);
  const program = new Command();
  exported[Object.keys(exported).find((name) => name.startsWith("register"))](program);
  await program.parseAsync(args, { from: "user" });
}

test.for([
  ["args.json", ["check", "send", "--yes", "--args", `@${directory}/args.json`]],
  ["utf16.json", ["policy", "explain", "send", "--args", `@${directory}/utf16.json`]],
  ["legacy.config.ts", ["users", "list", "--config", `${directory}/legacy.config.ts`]],
  ["cursor", ["audit", "feed", "--cursor-file", `${directory}/cursor`]],
])("%s is refused as not UTF-8", async ([name, args]) => {
  const config = args.includes("--config") ? [] : ["--config", `${directory}/valid.config.ts`];
  await expect(runCommand(...args, ...config)).rejects.toThrow(`${name} is not UTF-8`);
});

test("a password on standard input is refused as not UTF-8", async () => {
  const stdin = vi.spyOn(process, "stdin", "get").mockReturnValue(Readable.from([encodeWindows1252("Zoë's password")]));
  onTestFinished(() => stdin.mockRestore());
  const args = [
    "ana@example.com",
    "--role",
    "reviewer",
    "--password-stdin",
    "--config",
    `${directory}/valid.config.ts`,
  ];
  await expect(runCommand("users", "create", ...args)).rejects.toThrow("Standard input is not UTF-8");
});
