// A question is a request of one built-in action. Its answer is stored as its result, so it is never executed.
import type { JsonObject } from "../common/json.js";

export const QUESTION_ACTION = "countersign:question";

export interface QuestionArgs {
  question: string;
  /** The JSON Schema of the answer. */
  schema: JsonObject;
  /** Why the previous answer failed a check that JSON Schema cannot express. */
  previousError?: string;
}

export const isQuestion = ({ action }: { action: string }) => action === QUESTION_ACTION;
