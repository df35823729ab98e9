import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";

type Turn = string | { name: string; args: object; id?: string }[];

/** A model whose response depends only on its messages, so that it also works after a restart. */
class ScriptedModel extends BaseChatModel {
  /** The input messages of each call. */
  readonly asked: BaseMessage[][] = [];

  constructor(private readonly script: (messages: BaseMessage[], turn: number) => Turn) {
    super({});
  }

  _llmType() {
    return "scripted";
  }

  override bindTools = () => this;

  async _generate(messages: BaseMessage[]) {
    this.asked.push(messages);
    const turn = messages.filter(({ type }) => type === "ai").length;
    const response = this.script(messages, turn);
    const message = new AIMessage(
      typeof response === "string"
        ? response
        : { content: "", tool_calls: response.map((call, index) => ({ id: `call-${turn}-${index}`, ...call })) },
    );
    return { generations: [{ text: message.text, message }] };
  }

  /** The tool results in the input of the last call. */
  get results() {
    return (this.asked.at(-1) ?? []).filter(({ type }) => type === "tool").map(({ text }) => text);
  }
}

/** Each turn is text, or a list of tool calls. After the last it returns "done". */
export const createScriptedModel = (script: Turn[] | ((messages: BaseMessage[], turn: number) => Turn)) =>
  new ScriptedModel(Array.isArray(script) ? (_, turn) => script[turn] ?? "done" : script);

export const createUserInput = (content: string) => ({ messages: [{ role: "user", content }] });
