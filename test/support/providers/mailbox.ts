// A mail API that queues, with what is known of Mailera's: scoped keys, an idempotency key and five statuses.
import { type RecordedRequest, type Reply, startHttp } from "./http.js";

export interface QueuedSend {
  id: string;
  mailbox: string;
  key: string;
  status: string;
  error?: string;
  message: Record<string, unknown>;
}

/** `instead` responds before the message is queued; `after` replaces the response once it is. */
export type MailboxFault = { instead: Reply } | { after: Reply };

export async function startMailbox() {
  const scopes: Record<string, string> = { "Bearer read-key-0001": "read", "Bearer send-key-0002": "send" };
  const createErrorReply = (status: number, error: string) => ({ status, body: { error } });
  const toSendView = ({ id, status, error }: QueuedSend) => ({ id, status, error });

  function submitMessage(mailbox: string, { headers, body }: RecordedRequest): Reply {
    const key = String(headers["idempotency-key"] ?? "");
    if (!key) return createErrorReply(400, "Idempotency-Key is required");
    const existing = provider.sends.find((send) => send.key === key);
    if (existing && JSON.stringify(existing.message) !== body)
      return createErrorReply(422, "The key was used for another message");
    if (existing) return { status: 202, body: toSendView(existing) };
    const id = `snd_${provider.sends.length + 1}`;
    const send = { id, mailbox, key, status: provider.firstStatus, message: JSON.parse(body) };
    provider.sends.push(send);
    return { status: 202, body: toSendView(send) };
  }

  const server = await startHttp((request) => {
    const scope = scopes[request.headers.authorization ?? ""];
    if (!scope) return createErrorReply(401, `Unknown key ${request.headers.authorization}`);
    const [, root, first = "", resource, id] = request.url.pathname.split("/").map(decodeURIComponent);
    if (root === "sends") {
      const send = provider.sends.find((candidate) => candidate.id === first);
      return send ? { body: toSendView(send) } : createErrorReply(404, "No such send");
    }
    if (scope !== (request.method === "POST" ? "send" : "read"))
      return createErrorReply(403, "The key lacks that scope");
    if (resource === "send") {
      const fault = provider.faults.shift();
      if (fault && "instead" in fault) return fault.instead;
      const reply = submitMessage(first, request);
      return fault?.after ?? reply;
    }
    if (resource !== "messages") return createErrorReply(404, "No such route");
    if (!id) return { body: { items: provider.inbox.slice(0, Number(request.url.searchParams.get("limit") ?? 100)) } };
    const message = provider.inbox.find((candidate) => candidate.id === id);
    return message ? { body: message } : createErrorReply(404, "No such message");
  });

  const provider = {
    ...server,
    readKey: "read-key-0001",
    sendKey: "send-key-0002",
    /** One per accepted message. Set `status` to simulate progress. */
    sends: [] as QueuedSend[],
    firstStatus: "queued",
    inbox: [] as { id: string; [field: string]: unknown }[],
    /** Each submission consumes one. */
    faults: [] as MailboxFault[],
  };
  return provider;
}
