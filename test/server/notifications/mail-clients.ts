// Replies in the formats that mail clients produce, and the headers that mail servers sign.
import { encode as quotedPrintable, wrap } from "nodemailer/lib/qp";

export const SIGNERS = {
  thorough: "from:to:cc:subject:date:content-type:content-transfer-encoding",
  gmail: "content-transfer-encoding:to:subject:message-id:date:from:in-reply-to:references:mime-version",
  microsoft: "from:date:subject:message-id:content-type:mime-version",
  opendkim: "date:subject:to:references:from:in-reply-to",
};

export const buildPart = (type: string, body: string, encoding = "8bit") =>
  `Content-Type: ${type}\r\nContent-Transfer-Encoding: ${encoding}\r\n\r\n${body}`;
export const buildTextPart = (body: string) => buildPart("text/plain; charset=utf-8", body);
export const html = (body: string) => buildPart("text/html; charset=utf-8", body);
export const buildMultipart = (kind: string, ...bodyParts: string[]) => joinParts(kind, "b", bodyParts);

function joinParts(kind: string, boundary: string, bodyParts: string[], preamble = "") {
  const body = `${preamble}${bodyParts.map((item) => `--${boundary}\r\n${item}\r\n`).join("")}--${boundary}--\r\n`;
  return `Content-Type: multipart/${kind};\r\n boundary="${boundary}"\r\n\r\n${body}`;
}

/** Supports UTF-8 and single-byte charsets. */
function encodeText(charset: string, text: string) {
  const table = new TextDecoder(charset).decode(Uint8Array.from({ length: 256 }, (_, byte) => byte));
  return charset === "utf-8" ? Buffer.from(text) : Buffer.from([...text].map((character) => table.indexOf(character)));
}

const buildBase64Part = (type: string, text: string, charset = "utf-8") =>
  buildPart(
    `${type}; charset="${charset}"`,
    encodeText(charset, text).toString("base64").replace(/.{76}/g, "$&\r\n"),
    "base64",
  );
const buildQuotedPrintablePart = (type: string, text: string, charset = "utf-8") =>
  buildPart(
    `${type};\r\n\tcharset=${charset}`,
    wrap(quotedPrintable(encodeText(charset, text)), 76),
    "quoted-printable",
  );

const ATTRIBUTION = "On 5 Jan 2027, at 09:00, Approvals <approvals@example.com> wrote:";
const ATTRIBUTION_HTML = ATTRIBUTION.replace("<", "&lt;");
const logo = `Content-ID: <image001.png@01DB2A3C.4E5F6A70>\r\n${buildPart("image/png", "AAAA", "base64")}`;

export const buildOutlookText = (replyText: string, from = "Approvals <approvals@example.com>", subject = "Refund") =>
  [
    ...[replyText, "", "Ana Lima | ana@example.com", "[cid:image001.png@01DB2A3C.4E5F6A70]", "", `From: ${from}`],
    ...["Sent: Tuesday, 5 January 2027 09:00", "To: Ana Lima <ana@example.com>", `Subject: ${subject}`, "", "approve"],
  ].join("\r\n");

/** Each puts `replyText` above a quotation that contains the decision line. */
export const MAIL_CLIENTS: Record<string, (replyText: string) => string> = {
  Gmail: (replyText) =>
    joinParts("alternative", "000000000000a1b2c3", [
      buildBase64Part("text/plain", `${replyText}\r\n\r\n${ATTRIBUTION}\r\n\r\n> approve\r\n`),
      buildQuotedPrintablePart(
        "text/html",
        `<div dir="auto">${replyText}</div><br><div class="gmail_quote gmail_quote_container"><div class="gmail_attr">${ATTRIBUTION_HTML}<br></div><blockquote class="gmail_quote">approve</blockquote></div>`,
      ),
    ]),
  "Outlook for Windows": (replyText) =>
    joinParts("related", "_004_AM0PR_", [
      joinParts("alternative", "_000_AM0PR_", [
        buildQuotedPrintablePart("text/plain", buildOutlookText(replyText), "koi8-r"),
        buildQuotedPrintablePart(
          "text/html",
          `<html xmlns:o="urn:schemas-microsoft-com:office:office">\r\n<head><!--[if !mso]><style>v\\:* {behavior:url(#default#VML);}</style><![endif]--><style><!-- @font-face {font-family:Aptos;} --></style></head>\r\n<body lang="RU"><div class="WordSection1">\r\n<p class="MsoNormal"><a name="_MailEndCompose"><span style="font-size:11.0pt">${replyText}<o:p></o:p></span></a></p>\r\n<p class="MsoNormal"><o:p>&nbsp;</o:p></p><div style="border-top:solid #E1E1E1 1.0pt"><p><b>From:</b> Approvals</p></div><p>approve</p></div></body></html>`,
          "koi8-r",
        ),
      ]),
      logo,
    ]),
  "Outlook on the web": (replyText) =>
    joinParts("alternative", "_000_DB9PR_", [
      buildBase64Part("text/plain", buildOutlookText(replyText)),
      buildBase64Part(
        "text/html",
        `<html><head><style type="text/css" style="display:none;"> P {margin-top:0;} </style></head><body dir="ltr"><div class="elementToProof">\r\n${replyText}</div><div id="appendonsend"></div><hr tabindex="-1"><div id="divRplyFwdMsg"><b>From:</b> Approvals</div><div>approve</div></body></html>`,
      ),
    ]),
  "Outlook, as plain text": (replyText) => buildBase64Part("text/plain", buildOutlookText(replyText)),
  "Mail on an iPhone": (replyText) =>
    joinParts("alternative", "Apple-Mail-5D1C", [
      buildQuotedPrintablePart(
        "text/html",
        `<html class="apple-mail-supports-explicit-dark-mode"><head></head><body dir="auto">${replyText}&nbsp;<br id="lineBreakAtBeginningOfSignature"><div dir="ltr">Sent from my iPhone</div><div dir="ltr"><br><blockquote type="cite">${ATTRIBUTION_HTML}</blockquote></div><blockquote type="cite">\ufeffapprove</blockquote></body></html>`,
      ),
    ]),
  "Mail on a Mac, as plain text": (replyText) =>
    buildQuotedPrintablePart("text/plain", `${replyText}\r\n\r\n> ${ATTRIBUTION}\r\n> \r\n> approve\r\n`),
  Thunderbird: (replyText) =>
    joinParts(
      "alternative",
      "------------x0Yz",
      [
        buildPart(
          "text/plain; charset=UTF-8; format=flowed",
          `${replyText}\r\n\r\n${ATTRIBUTION}\r\n> approve\r\n-- \r\nAna`,
        ),
        html(
          `<!DOCTYPE html>\r\n<html>\r\n  <body>\r\n    <p>${replyText}<br>\r\n    </p>\r\n    <div class="moz-cite-prefix">${ATTRIBUTION_HTML}</div><blockquote type="cite">approve</blockquote></body></html>`,
        ),
      ],
      "This is a multi-part message in MIME format.\r\n",
    ),
  "Thunderbird, flowed": (replyText) =>
    buildBase64Part(
      "text/plain; format=flowed",
      `${replyText.replaceAll(" ", " \r\n")}\r\n\r\n${ATTRIBUTION}\r\n> approve\r\n`,
    ),
  "an Android program, HTML only": (replyText) =>
    buildBase64Part(
      "text/html",
      `<div dir='auto'>${replyText}</div><div><br>${ATTRIBUTION_HTML}<blockquote>approve</blockquote></div>`,
    ),
  "a webmail in windows-1251": (replyText) =>
    buildQuotedPrintablePart("text/plain", `${replyText}\r\n\r\n${ATTRIBUTION}\r\n> approve`, "windows-1251"),
};
