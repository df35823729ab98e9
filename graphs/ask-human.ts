import type { RunnableConfig } from "@langchain/core/runnables";
import { DynamicStructuredTool, type ToolRunnableConfig } from "@langchain/core/tools";
import type { InferInteropZodOutput, InteropZodType } from "@langchain/core/utils/types";
import { z } from "zod";
import { InvalidArguments } from "../nodes/common/errors.js";
import type { Json } from "../nodes/common/json.js";
import { parseOptions } from "../nodes/common/options.js";
import type { Untyped } from "../nodes/common/types.js";
import type { CallResult } from "../nodes/domain/call-result.js";
import { DEFAULT_REVIEW, type ReviewOptions, review, reviewOptions } from "../nodes/domain/policy.js";
import { boundedText, type Review } from "../nodes/domain/schemas.js";
import { exemptTool } from "../nodes/execution/guard.js";
import { getTaskInput, mergeAmbientConfig } from "../nodes/execution/langgraph/config.js";
import { questionAction } from "../nodes/execution/question.js";
import { parseWithSchema, type Schema, schemaOption, toInputJsonSchema } from "../nodes/execution/schema.js";
import { getLastUserMessage } from "./context.js";
import { ACTION, invokeGate } from "./gate-graph.js";

const REVIEW_FIELDS = {
  roles: true,
  users: true,
  self: true,
  expiresIn: true,
  remindEvery: true,
  escalate: true,
} as const;

/** Who may answer, and until when. The fields are those of `review()`. */
export type QuestionReviewOptions = Pick<ReviewOptions, keyof typeof REVIEW_FIELDS>;

export interface QuestionOptions<S = Schema> extends QuestionReviewOptions {
  question: string;
  /** A zod schema or a JSON Schema of the answer. Default: non-empty text. */
  schema?: S;
}

export interface QuestionToolOptions extends QuestionReviewOptions {
  /** Default: `ask_human`. */
  name?: string;
  description?: string;
  /** The schema of every answer. By default it is text, or one of the model's `choices`. */
  schema?: Schema;
}

const TEXT_ANSWER = z.string().min(1);
const questionText = boundedText.regex(/\S/, "must not be blank");
const sharedOptions = reviewOptions.pick(REVIEW_FIELDS).extend({ schema: schemaOption.optional() });
const questionOptions = sharedOptions.extend({ question: questionText });
const toolOptions = sharedOptions.extend({ name: z.string().min(1).optional(), description: z.string().optional() });

const createReview = (options: QuestionReviewOptions) =>
  review(options.roles || options.users ? options : { ...options, roles: DEFAULT_REVIEW.roles });

async function invokeQuestion(
  { question, schema, ruling }: { question: string; schema: Schema; ruling: Review },
  config: RunnableConfig,
  toolCallId?: string,
): Promise<CallResult> {
  const args = { question, schema: toInputJsonSchema(schema), roles: ruling.roles, users: ruling.users };
  const context = () => getLastUserMessage(getTaskInput(config));
  // Only the node has the schema's refinements, so an answer that fails one is followed by a new question.
  for (let input: object = args; ;) {
    const callResult = await invokeGate({ action: questionAction, input, review: ruling, toolCallId, context, config });
    if (callResult.result === undefined) return callResult;
    try {
      return { ...callResult, result: await parseWithSchema(schema, callResult.result as Json) };
    } catch (error) {
      if (!(error instanceof InvalidArguments)) throw error;
      input = { ...args, previousError: error.detail, previousRequestId: callResult.requestId };
    }
  }
}

/**
 * Pauses the calling node until a person answers. `status` is `approved` if they did, and `result` is then their answer.
 * The node restarts from its beginning when it resumes.
 */
export async function askHuman<S extends Schema = z.ZodString>(options: QuestionOptions<S>) {
  parseOptions("askHuman()", questionOptions, options);
  const { question, schema = TEXT_ANSWER, ...reviewFields } = options;
  const callResult = await invokeQuestion(
    { question, schema, ruling: createReview(reviewFields) },
    mergeAmbientConfig(),
  );
  return callResult as CallResult<S extends InteropZodType ? InferInteropZodOutput<S> : Untyped>;
}

const NO_ANSWER_CAUSES = {
  approved: "The answer is withheld, because it quotes a sensitive value.",
  denied: "The question was declined.",
  expired: "Nobody answered before the deadline.",
  cancelled: "The question was cancelled.",
};

function formatAnswer({ status, result, reason }: CallResult): string {
  if (result !== undefined) return `A person answered: ${JSON.stringify(result)}\nAn answer does not approve any call.`;
  const reasonText = reason && status !== "expired" ? ` Reason: ${reason}` : "";
  return `No answer. ${NO_ANSWER_CAUSES[status]} Do not assume one.${reasonText}`;
}

const toolInput = z.object({ question: questionText.describe("The question, with the facts needed to answer it") });
const toolInputWithChoices = toolInput.extend({
  choices: z.array(z.string().min(1)).max(100).nullish().describe("The permitted answers. Omit it for free text"),
});

/** Returns a tool with which a model asks a question. It is already gated, and the model cannot choose who answers. */
askHuman.asTool = (options: QuestionToolOptions = {}): DynamicStructuredTool => {
  parseOptions("askHuman.asTool()", toolOptions, options);
  const {
    name = "ask_human",
    description = "Ask a person a question, and wait for the answer. An answer does not approve any other call.",
    schema: fixedSchema,
    ...reviewFields
  } = options;
  const ruling = createReview(reviewFields);
  const tool = new DynamicStructuredTool({
    name,
    description,
    schema: fixedSchema ? toolInput : toolInputWithChoices,
    async func({ question, choices }: z.output<typeof toolInputWithChoices>, _, callConfig?: ToolRunnableConfig) {
      const schema = fixedSchema ?? (choices?.length ? z.enum(choices) : TEXT_ANSWER);
      const toolCallId = callConfig?.toolCall?.name === name ? callConfig.toolCall.id : undefined;
      return formatAnswer(
        await invokeQuestion({ question, schema, ruling }, mergeAmbientConfig(callConfig), toolCallId),
      );
    },
  });
  return exemptTool(Object.assign(tool, { [ACTION]: questionAction }));
};
