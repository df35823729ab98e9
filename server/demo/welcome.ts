import type { ThreadView } from "../common/schemas/threads.js";
import { type Desk, REVIEWER } from "./desk.js";
import type { Settings } from "./settings.js";

/** Returns only the host, because the URL can contain credentials. */
export const getMailServerHost = ({ DEMO_SMTP_URL }: Settings) => DEMO_SMTP_URL && new URL(DEMO_SMTP_URL).host;

/** The startup message. Its example commands use the pending request of `thread`. */
export function formatWelcome(url: string, settings: Settings, desk: Desk, thread: ThreadView | undefined): string[] {
  const [pendingRequest] = thread?.requests ?? [];
  const { id, version, digest } =
    pendingRequest?.status === "pending" ? pendingRequest : { id: "ID", version: 1, digest: "DIGEST" };
  const formatCurl = (path: string) =>
    `    curl -H "Authorization: Bearer $COUNTERSIGN_API_KEY" "$COUNTERSIGN_URL${path}"`;
  const server = getMailServerHost(settings);
  return [
    "",
    ...(thread?.error ? [`The agent failed, and is tried again at the next start: ${thread.error.message}`, ""] : []),
    "The support desk is running. This link signs you in to review what its agent wants to do:",
    "",
    `    ${url}/demo/enter?secret=${desk.password}`,
    "",
    `Approve a reply, then see it arrive ${server ? "at your mail server" : `in the inbox at ${url}/demo`}`,
    `Or chat with an agent, as a customer, at ${url}/demo/chat`,
    "",
    `  Model    ${settings.DEMO_MODEL ?? "scripted (set DEMO_MODEL to use any LangChain chat model)"}`,
    `  Mail     ${server ? `real, through ${server}` : "a local SMTP inbox (set DEMO_SMTP_URL to send real mail)"}`,
    `  Data     ${settings.DEMO_DIR} (delete it to reset the demo)`,
    `  Account  ${REVIEWER}, whose password is the link's secret`,
    "",
    "Or approve from another terminal, in this directory:",
    "",
    `    export COUNTERSIGN_URL=${url} COUNTERSIGN_API_KEY=${desk.reviewerKey}`,
    "    npx countersign requests list --status pending",
    `    npx countersign requests approve ${id}`,
    "",
    "Or with curl, after the same export:",
    "",
    formatCurl("/v1/requests?status=pending"),
    `${formatCurl(`/v1/requests/${id}/decision`)} \\`,
    `      -d '${JSON.stringify({ decision: "approve", version, digest })}'`,
    formatCurl("/demo/mail"),
    "",
    "Ctrl-C stops it. Whatever is waiting will still be there at the next start.",
  ];
}
