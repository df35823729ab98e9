import { z } from "zod";
import { MB } from "../../nodes/common/json.js";
import { durationSchema } from "../../nodes/common/options.js";

export const runnerOptions = {
  /** The largest serialized state of a graph, and the most that the tasks of one step may write together. */
  maxStateBytes: z
    .int()
    .min(MB)
    .max(64 * MB)
    .default(16 * MB),
  /** How long a run may go without finishing a task, not counting gated calls, before its thread fails. */
  nodeTimeout: durationSchema.prefault("1h"),
};
