import { type Command, InvalidArgumentError } from "commander";

export interface Flags {
  json?: boolean;
}

export interface LocalFlags extends Flags {
  config?: string;
}

/** Adds a command that takes `--json`. */
export const addCommand = (parent: Command, usage: string, description: string) =>
  parent.command(usage).description(description).option("--json", "print JSON");

/** Adds a command that loads the configuration file. */
export const addLocalCommand = (parent: Command, usage: string, description: string) =>
  addCommand(parent, usage, description).option(
    "-c, --config <file>",
    "the configuration (default: countersign.config.ts)",
  );

/** Returns a parser for an integer option from `min` to `max`, inclusive. */
export const createIntegerParser = (min: number, max: number) => (text: string) => {
  if (/^\s*\d+\s*$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
};

/** Parses an option that can be repeated or comma-separated. */
export const parseList = (text: string, previousValues: string[] = []) => [
  ...previousValues,
  ...text.split(",").flatMap((value) => value.trim() || []),
];
