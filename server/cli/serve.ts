import { type Command, Option } from "commander";
import { addLocalCommand, createIntegerParser, type LocalFlags } from "./command.js";
import { withService } from "./config.js";
import { writeLines } from "./terminal.js";

const SIGNALS = ["SIGTERM", "SIGINT"] as const;

/** Handles only the first signal, so that a second one exits without draining. */
export const waitForSignal = () =>
  new Promise<void>((resolve) => {
    const stop = () => {
      for (const signal of SIGNALS) process.off(signal, stop);
      resolve();
    };
    for (const signal of SIGNALS) process.on(signal, stop);
  });

export const createPortOption = () =>
  new Option("--port <port>", "the port; 0 selects a free one")
    .env("PORT")
    .default(4000)
    .argParser(createIntegerParser(0, 65535));

export function registerServeCommands(program: Command) {
  addLocalCommand(program, "serve", "Run the service until SIGTERM or SIGINT, then drain it")
    .addOption(createPortOption())
    .option("--host <address>", "the bind address; 0.0.0.0 accepts remote connections", "127.0.0.1")
    .action((flags: LocalFlags & { port: number; host: string }) =>
      withService(flags, async (service) => {
        const signalReceived = waitForSignal();
        const { url } = await service.listen({ port: flags.port, hostname: flags.host });
        writeLines([flags.json ? JSON.stringify({ url }) : `Listening on ${url}`]);
        await signalReceived;
      }),
    );
}
