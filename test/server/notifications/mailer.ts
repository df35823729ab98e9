// A reviewer's mail client and their domain's DKIM signer. No key is ever looked up in real DNS.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { dkimSign } from "mailauth/lib/dkim/sign.js";
import MailComposer from "nodemailer/lib/mail-composer";
import { Webhook } from "standardwebhooks";

const keys = generateKeyPairSync("rsa", { modulusLength: 2048 });
const privateKey = keys.privateKey.export({ type: "pkcs8", format: "pem" });
const dnsRecord = `v=DKIM1; k=rsa; p=${keys.publicKey.export({ type: "spki", format: "der" }).toString("base64")}`;

export const SECRET = `whsec_${Buffer.alloc(32, 1).toString("base64")}`;

/** Every domain has the key, under the selector `mail`. */
export async function resolver(name: string) {
  if (name.startsWith("mail._domainkey.")) return [[dnsRecord]];
  throw Object.assign(new Error("No such name"), { code: name.startsWith("down.") ? "ESERVFAIL" : "ENOTFOUND" });
}

export async function signMessage(raw: Buffer | string, { headerList, ...overrides }: Record<string, unknown> = {}) {
  const signatureData = [{ signingDomain: "example.com", selector: "mail", privateKey, ...overrides }];
  // Without `signTime` the signer reads the clock twice, and occasionally produces a signature that does not verify.
  const { signatures, errors } = await dkimSign(raw, { signatureData, headerList, signTime: new Date() });
  if (errors.length) throw errors[0].err;
  return Buffer.concat([Buffer.from(signatures), Buffer.from(raw)]);
}

/** Builds Ana's unsigned reply: `replyText`, followed by the quoted notification. */
export const buildReply = (notification, replyText: string, overrides = {}): Promise<Buffer> =>
  new MailComposer({
    from: "Ana Lima <ana@example.com>",
    to: "approvals@example.com",
    subject: `Re: ${notification.subject}`,
    inReplyTo: notification.parsed.messageId,
    text: `${replyText}\n\nOn Monday, Approvals wrote:\n${notification.text.replace(/^/gm, "> ")}`,
    ...overrides,
  })
    .compile()
    .build();

export const prependHeader = (header: string, raw: Buffer) => Buffer.concat([Buffer.from(`${header}\r\n`), raw]);

/** Posts a message as a provider's webhook does, and returns the HTTP status. */
export async function postInboundEmail(
  app,
  body: Buffer | string,
  { secret = SECRET, type = "message/rfc822", timestamp = new Date() } = {},
) {
  const id = randomUUID();
  const headers = {
    "content-type": type,
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(timestamp.getTime() / 1000)),
    "webhook-signature": new Webhook(secret).sign(id, timestamp, body),
  };
  return (await app.request("/v1/mail", { method: "POST", headers, body })).status;
}
