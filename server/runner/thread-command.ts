// A thread's next command, which is stored before it is acknowledged.
import { Command, isCommand } from "@langchain/langgraph";
import { Problem } from "../../nodes/common/errors.js";
import { LIMITS, MB } from "../../nodes/common/json.js";
import { serde } from "../store/checkpointer/serde.js";
import { threadCommandCodec } from "../store/codecs/thread.js";
import type { ThreadCommand } from "../store/types.js";

/** The placeholder interrupt id for `interruptBefore` and `interruptAfter`, which raise no interrupt. */
export const BREAKPOINT = "breakpoint";

/** Uses the checkpoint serializer, so that messages and other class instances are revived. */
export async function encodeCommand(command: ThreadCommand): Promise<string> {
  if (isCommand(command.input)) {
    throw new Problem("invalid_request", {
      status: 400,
      detail: "A thread's input cannot be a Command.",
      remedy: "Decide its request, or answer an interrupt of your own with resume.",
    });
  }
  const [, bytes] = await serde.dumpsTyped(threadCommandCodec.encode(command));
  // The allowance is for the command's own keys.
  if (bytes.length <= LIMITS.input + 1024) return new TextDecoder().decode(bytes);
  throw new Problem("too_large", {
    status: 413,
    detail: `The input is larger than ${LIMITS.input / MB} MB.`,
    remedy: "Keep large content outside the input, and pass its id.",
  });
}

export const decodeCommand = async (text: string) => threadCommandCodec.decode(await serde.loadsTyped("json", text));

/** Returns LangGraph's input. A gate's resume value is empty, as the gate reads its status from the ledger. */
export function toGraphInput({ input, resume }: ThreadCommand, gateInterruptId: string | undefined): unknown {
  if (input !== undefined) return input;
  if (resume) return resume.id === BREAKPOINT ? null : new Command({ resume: { [resume.id]: resume.value ?? null } });
  return gateInterruptId ? new Command({ resume: { [gateInterruptId]: {} } }) : null;
}
