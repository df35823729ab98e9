// Middleware and subagents write human messages of their own, often with no marker. Only text that arrived as a
// thread's input is known to be the user's, so the thread keeps digests of it.
import { BaseMessage, type BaseMessageLike, coerceMessageLikeToMessage } from "@langchain/core/messages";
import { computeDigest, isPlainObject } from "../common/json.js";
import { isGeneratedMessage } from "./langgraph/structure.js";

const MAX_DIGEST_COUNT = 32;

const computeTextDigest = (text: string) => computeDigest(text).slice(0, 16);

/** A client can send back a history that holds a summary. */
const isHumanMessage = (message: unknown): message is BaseMessage =>
  BaseMessage.isInstance(message) && message.type === "human" && !isGeneratedMessage(message);

function parseMessage(value: unknown): BaseMessage | undefined {
  try {
    return coerceMessageLikeToMessage(value as BaseMessageLike);
  } catch {
    // The graph reports input that is not a message.
    return undefined;
  }
}

/** Adds the top-level strings of `input` to `digests`. A human message in `input.messages` replaces earlier text. */
export function addUserTextDigests(digests: string[] | undefined, input: unknown): string[] | undefined {
  const { messages = [], ...fields } = isPlainObject(input) ? input : { input };
  const message = parseMessage([messages].flat().findLast((item) => isHumanMessage(parseMessage(item))));
  const texts = [...Object.values(fields), message?.text].filter((value) => typeof value === "string");
  const retainedDigests = message ? [] : (digests ?? []);
  const updated = [...retainedDigests, ...texts.slice(-MAX_DIGEST_COUNT).map(computeTextDigest)].slice(
    -MAX_DIGEST_COUNT,
  );
  return updated.length ? updated : undefined;
}

/** The text of the last of `messages` that the user wrote. */
export const findUserText = (messages: unknown[], digests: string[] = []) =>
  messages.filter(isHumanMessage).findLast(({ text }) => digests.includes(computeTextDigest(text)))?.text;
