// Only the node has an interrupt's `responseSchema`, with its refinements and transforms, so validation happens in the run.
import { Problem } from "../../../nodes/common/errors.js";
import type { Db } from "../../store/db.js";
import type { PubSub } from "../../store/pubsub.js";
import { readThread } from "../../store/threads.js";

/** After this timeout the value is acknowledged. If it then fails validation, the interrupt stays pending. */
const VALIDATION_TIMEOUT_MS = 10_000;

/** Waits until the run has validated the answer `answerId`, and throws if it was rejected. */
export async function waitForAnswerValidation(
  { db, pubsub }: { db: Db; pubsub: PubSub },
  threadId: string,
  interruptId: string,
  answerId: string,
) {
  for await (const _ of pubsub.watch(`thread ${threadId}`, VALIDATION_TIMEOUT_MS)) {
    const thread = (await readThread(db, threadId))?.thread;
    const rejected = thread?.state.rejectedAnswer;
    if (rejected?.answerId === answerId) {
      throw new Problem("invalid_request", {
        status: 400,
        detail: `The value does not match the interrupt's responseSchema: ${rejected.issues}`,
        remedy: `The thread is unchanged. Resume interrupt ${interruptId} with a valid value.`,
      });
    }
    if (thread?.status !== "running" || !thread.state.interrupts?.some(({ id }) => id === interruptId)) return;
  }
}
