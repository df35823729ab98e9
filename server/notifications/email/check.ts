import { openTransport } from "../../../nodes/actions/email.js";
import { createImapClient, openMailbox } from "./imap.js";
import { type EmailOptions, type ImapSource, parseMailSettings } from "./options.js";
import { CONNECT_TIMEOUT_MS, describeSmtpError } from "./transport.js";

type ConnectionError = { authenticationFailed?: boolean; responseText?: string };

function describeError(error: ConnectionError): string {
  if (error.authenticationFailed) return "The server refused the login.";
  // imapflow's message is only "Command failed".
  return error.responseText ?? describeSmtpError(error);
}

const toCheckResult = (name: string, connection: Promise<unknown>) =>
  connection.then(
    () => ({ name }),
    (error) => ({ name, error: describeError(error) }),
  );

async function checkImap(imap: ImapSource, folder: string) {
  const client = await createImapClient(imap);
  await openMailbox(client, folder).finally(() => client.close());
}

/** Connects and logs in to each mail server. Sends and reads no message. */
export async function checkMail(options: EmailOptions): Promise<{ name: string; error?: string }[]> {
  const { smtp, replies } = parseMailSettings(options);
  const checks = smtp ? [toCheckResult("SMTP", openTransport(smtp, CONNECT_TIMEOUT_MS).verify())] : [];
  if (replies?.imap) checks.push(toCheckResult("IMAP", checkImap(replies.imap, replies.folder)));
  return Promise.all(checks);
}
