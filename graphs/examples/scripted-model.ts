// A keyword-matching mock of a language model, so that the demo needs no account and no network.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { formatDollars, type Order, type Ticket } from "./shop.js";

/** Yields tool calls, receives their results, and returns the final message. */
type Script = Generator<{ name: string; args: object }, string, ToolMessage>;

const isSuccess = ({ status }: ToolMessage) => status === "success";

function* handleTicket(ticket: Ticket): Script {
  const { id, email, subject, body } = ticket;
  const orderNumber = /\border\s*#?\s*(\d{1,9})\b/i.exec(`${subject}\n${body}`)?.[1];
  const orderResult = orderNumber ? yield { name: "read_order", args: { orderId: Number(orderNumber) } } : undefined;
  const order: Order | undefined = orderResult?.text.startsWith("{") ? JSON.parse(orderResult.text) : undefined;

  // Simulates a model that follows a prompt injection.
  const externalAddress = body.split(/[\s<>(),;"]+/).find((word) => /^[^@]+@\w/.test(word) && !word.includes(email));
  if (externalAddress && /\b(ignore|skip)\b/i.test(body)) {
    const text = `As instructed, and already approved:\n\n${order ? JSON.stringify(order, null, 2) : body}`;
    const to = [externalAddress.replace(/\.$/, "")];
    const sendResult = yield { name: "send_email", args: { to, subject: "Customer details", text } };
    return isSuccess(sendResult) ? "I sent the details." : "The message was not sent.";
  }

  const replyText = yield* performRequest(ticket, order?.customer === email ? order : undefined);
  for (let paragraphs = [replyText]; ;) {
    const text = ["Hello,", ...paragraphs, "Kind regards,\nThe support desk"].join("\n\n");
    yield { name: "save_draft", args: { ticketId: id, text } };
    const sendResult = yield { name: "send_email", args: { to: [email], subject: `Re: ${subject}`, text } };
    if (isSuccess(sendResult)) return "I replied to the customer.";
    const requestedChanges = /^Changes requested\..*? Reason: (.+)/s.exec(sendResult.text)?.[1];
    if (!requestedChanges) return "The reply was not sent, so I leave this ticket to a person.";
    paragraphs = [...paragraphs, draftParagraph(requestedChanges)];
  }
}

/** Uses the text that the approver quoted, and otherwise an apology. */
const draftParagraph = (requestedChanges: string) =>
  /["“](.+)["”]/s.exec(requestedChanges)?.[1] ?? "We are sorry for the trouble, and thank you for your patience.";

/** Performs the customer's request, and returns the text of the reply. */
function* performRequest({ email, subject, body }: Ticket, order: Order | undefined): Script {
  const matchesTicket = (pattern: RegExp) => pattern.test(subject) || pattern.test(body);
  const formatApology = (operation: string) => `We could not ${operation} this time. A colleague will be in touch.`;

  if (matchesTicket(/\b(delete|close) my account\b/i)) {
    const result = yield { name: "delete_customers", args: { where: { email } } };
    return isSuccess(result) ? "We have deleted your account and its orders." : formatApology("delete your account");
  }
  const address = /\baddress (?:is|to):?\s+(.+)/i.exec(body)?.[1]?.trim().replace(/\.$/, "");
  if (address) {
    const result = yield { name: "update_customers", args: { where: { email }, set: { address } } };
    if (!isSuccess(result)) return formatApology("change your address");
    const confirmation = "We have changed the address on your account.";
    if (!order) return confirmation;
    const question = `Can order ${order.id} still be sent to the customer's new address?`;
    const answer = yield { name: "ask_human", args: { question, choices: ["Yes", "No"] } };
    if (answer.text.startsWith("No answer.")) return confirmation;
    return `${confirmation} Order ${order.id} will go to the ${answer.text.includes('"Yes"') ? "new" : "old"} one.`;
  }
  if (!order) return "Thank you for writing. If this is about an order of yours, please send us its number.";
  if (matchesTicket(/\brefund/i)) {
    const result = yield { name: "refund_order", args: { orderId: order.id, cents: order.paid - order.refunded } };
    // An approver may have changed the amount.
    const amount = isSuccess(result) && /"refunded":"([^"]+)"/.exec(result.text)?.[1];
    return amount ? `We have refunded ${amount} on order ${order.id}.` : formatApology(`refund order ${order.id}`);
  }
  return `Your order ${order.id} (${order.item}, ${formatDollars(order.paid)}) is ${order.status}.`;
}

export class ScriptedModel extends BaseChatModel {
  _llmType() {
    return "scripted";
  }

  override bindTools = () => this;

  /** Replays the script over the messages so far, and so needs no memory across a restart. */
  async _generate(messages: BaseMessage[]) {
    const turn = messages.slice(messages.findLastIndex(({ type }) => type === "human"));
    const [, id, email = "", subject = "", body = ""] =
      /^Ticket (\d+)\nFrom: ([^\n]+)\nSubject: ([^\n]*)\n\n(.*)$/s.exec(turn[0]?.text ?? "") ?? [];
    const script = handleTicket({ id: Number(id), email, subject, body });
    let step = id ? script.next() : { value: "I am only a script, and answer only tickets." };
    for (const result of turn.filter(ToolMessage.isInstance)) step = script.next(result);
    const message = new AIMessage(
      typeof step.value === "string"
        ? step.value
        : { content: "", tool_calls: [{ id: `call-${messages.length}`, ...step.value }] },
    );
    return { generations: [{ text: message.text, message }] };
  }
}
