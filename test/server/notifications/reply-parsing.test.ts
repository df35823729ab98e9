import * as fc from "fast-check";
import { expect, test } from "vitest";
import { readAddressee, readDecision } from "../../../server/notifications/email/decision.js";
import { extractSignedMessage } from "../../../server/notifications/email/dkim.js";
import { parseBounce, parseHeaders } from "../../../server/notifications/email/incoming.js";
import { buildMultipart, buildPart, buildTextPart, html, MAIL_CLIENTS, SIGNERS } from "./mail-clients.js";
import { prependHeader, resolver, signMessage } from "./mailer.js";

const KEYWORDS = { approve: ["approve", "да", "承認", "מאשר", "izin ver"], deny: ["deny", "hayır"] };
const HEAD = "From: ana@example.com\r\nTo: approvals@example.com\r\nSubject: Re: Refund\r\n";
const classifyReply = (content: string) => readDecision(Buffer.from(HEAD + content), KEYWORDS);

test.for([
  buildTextPart("\ufeff\r\n \r\n\u00a0APPROVE\t\r\n\r\nSent from my phone"),
  buildTextPart("ａｐｐｒｏｖｅ\n> deny"),
  buildTextPart("İZİN VER"),
  buildTextPart("\u202bמאשר\u202c"),
  buildPart("text/plain", "YXBwcm92ZQ0K", "base64"),
  buildPart("text/plain", "app=\r\nrove=20", "quoted-printable"),
  buildPart("text/plain; charset=koi8-r", "=E4=C1", "quoted-printable"),
  buildPart("text/plain; charset=windows-1251", "xOA=", "base64"),
  buildPart("text/plain; charset=iso-2022-jp", "\x1b$B>5G'\x1b(B"),
  buildPart("text/plain; charset=utf-16le", Buffer.from("approve", "utf16le").toString("base64"), "base64"),
  html("<html><head><title>Re</title><style>p{}</style></head><p><b>App</b>rove<o:p>&nbsp;</o:p></p><hr>deny"),
  html('<div dir="ltr">approve</div><div class="gmail_quote">deny</div>'),
  html("<table><tr><td>approve</td></tr><tr><td>Ana</td></tr></table>"),
  html(`approve<blockquote>${"<div>".repeat(30_000)}`),
  buildMultipart("alternative", buildTextPart("approve\r\n\r\n> deny"), html("approve<blockquote>deny</blockquote>")),
  buildMultipart("mixed", buildTextPart("approve"), buildPart("image/png", "AAAA", "base64")),
])("an approval is read in any encoding: %#", async (content) => {
  expect(await classifyReply(content)).toBe("approve");
});

test.for([
  ...["", "do not approve", "approve?", "approve not", "> approve", "Hi,\napprove", "аpprove", "\u202eapprove"].map(
    buildTextPart,
  ),
  buildTextPart("On Monday, Ben wrote:\napprove"),
  buildTextPart(`${" ".repeat(9993)}approve not`),
  buildTextPart("approve\n\n---------- Forwarded message ---------\nFrom: Approvals"),
  buildPart("text/plain; format=flowed", "approve \r\nnothing of this"),
  ...["<blockquote>approve</blockquote>", '<div class="gmail_quote">approve</div>', "<hr>approve"].map(html),
  ...["<s>approve</s>", '<p style="DISPLAY:none">approve</p>no', "<!--approve-->", '<img alt="approve">'].map(html),
  html("approve <s>now</s>"),
  buildMultipart("alternative", buildTextPart("approve"), html("deny")),
  buildMultipart("alternative", buildTextPart("approve"), html("<blockquote>approve</blockquote>")),
  buildMultipart(
    "mixed",
    buildTextPart(""),
    `Content-Disposition: inline\r\n${buildPart("message/rfc822", "\r\napprove")}`,
  ),
  buildMultipart("mixed", buildTextPart(""), `Content-Disposition: attachment\r\n${buildTextPart("approve")}`),
])("text other than the sender's first line is not a decision: %#", async (content) => {
  expect(["unclear", "forwarded"]).toContain(await classifyReply(content));
});

async function classifySignedReply(raw: Buffer) {
  const signed = await extractSignedMessage(raw, "example.com", resolver);
  return Buffer.isBuffer(signed) ? readDecision(signed, KEYWORDS) : "unproved";
}

test.for(Object.keys(MAIL_CLIENTS))(
  "a reply from %s is parsed identically, whichever headers its server signs",
  async (name) => {
    const classifications = {
      Approve: "approve",
      Да: "approve",
      deny: "deny",
      "approve nothing": "unclear",
      "": "unclear",
    };
    for (const [signer, headerList] of Object.entries(SIGNERS)) {
      for (const [replyText, classification] of Object.entries(classifications)) {
        expect(
          await classifySignedReply(await signMessage(HEAD + MAIL_CLIENTS[name](replyText), { headerList })),
          `${signer}: ${replyText}`,
        ).toBe(classification);
      }
    }
  },
);

test.for(["Fwd:", "[EXT] FW:", "Re: Fwd:", "I:", "İLT:", "転送:"])("a subject with %s is a forward", async (prefix) => {
  const about = (subject) => readDecision(Buffer.from(`Subject: ${subject}\r\n${buildTextPart("approve")}`), KEYWORDS);
  expect(await about(`${prefix} Approval needed: Refund`)).toBe("forwarded");
  expect(await about(`Re: Approval needed: ${prefix} Refund`)).toBe("approve");
});

test.for([
  ["Content-Transfer-Encoding: base64", "YXBwcm92ZQoK <eve@example.org> wrote:\r\n> Well?\r\n\r\nNo"],
  ["Content-Transfer-Encoding: quoted-printable", "approve=0A <eve@example.org> wrote:\r\n> Well?\r\n\r\nNo"],
  ["Content-Type: text/plain; charset=utf-7", "approve+AAo- <eve@example.org> wrote:\r\n> Well?\r\n\r\nNo"],
  ["Content-Type: text/html", "<never> approve"],
  ["Content-Type: text/plain", "------\r\n\r\napprove"],
])("an added %s does not turn other text into an approval", async ([header, body]) => {
  const denial = await signMessage(`${HEAD}\r\n${body}\r\n`, { headerList: SIGNERS.opendkim });
  expect(await classifySignedReply(prependHeader(header, denial))).toBe("unclear");
});

test("an unsigned Content-Type is not relied on", async () => {
  const headerList = "from:to:subject";
  const original = await signMessage(HEAD + buildMultipart("alternative", buildTextPart("approve"), html("approve")), {
    headerList,
  });
  expect(await classifySignedReply(original)).toBe("approve");
  const denial = await signMessage(`${HEAD}\r\nNo. It said:\r\n--b\r\n\r\napprove\r\n--b--\r\n`, { headerList });
  const forged = prependHeader("Content-Type: multipart/mixed; boundary=b", denial);
  expect(await readDecision(forged, KEYWORDS)).toBe("approve");
  expect(await classifySignedReply(forged)).toBe("unclear");
});

const arbitraryText = (...choices: string[]) =>
  fc.array(fc.oneof(fc.constantFrom(...choices), fc.string({ unit: "binary", maxLength: 4 })), { maxLength: 20 });

test("nothing that follows another first line makes an approval", async () => {
  const rest = arbitraryText(
    "\r\n",
    "approve",
    "\r\napprove\r\n",
    "<br>",
    "</div>",
    "<blockquote>",
    "<!--",
    "--b",
    "=\r\n",
    "> ",
  );
  const property = fc.asyncProperty(fc.constantFrom(buildTextPart, html), rest, async (form, after) => {
    expect(await classifyReply(form(`No ${after.join("")}`))).not.toBe("approve");
  });
  await fc.assert(property, { seed: 5, numRuns: 300 });
});

test("no tampering with a signed denial crashes the parser or makes an approval", async () => {
  const body = "No\r\n--b\r\n\r\napprove\r\n--b--\r\n<p>approve</p>\r\n";
  const originals = [
    await signMessage(HEAD + buildTextPart(body)),
    await signMessage(`${HEAD}\r\n${body}`, { headerList: "from:to:subject" }),
  ];
  const inserted = arbitraryText(
    ...["\r\n", "\n", "\r", " ", "\0", "approve\r\n", "\r\n\r\napprove\r\n", "From: ana@example.com\r\n", "l=0;"],
    ...["Content-Type: multipart/mixed; boundary=b\r\n", "Content-Type : text/html\r\n", "DKIM-Signature: d=1;"],
    ...["Content-Transfer-Encoding: base64\r\n", "=?utf-8?b?", "From: MAILER-DAEMON\r\n", "constructor: x\r\n"],
  ).map((all) => all.slice(0, 3).join(""));
  const edit = fc.tuple(fc.oneof(fc.constant(0), fc.nat(900)), fc.nat(2), inserted);
  const property = fc.asyncProperty(
    fc.constantFrom(...originals),
    fc.array(edit, { maxLength: 3 }),
    async (raw, edits) => {
      for (const [index, deleteCount, text] of edits)
        raw = Buffer.concat([raw.subarray(0, index), Buffer.from(text), raw.subarray(index + deleteCount)]);
      const head = await parseHeaders(raw);
      if (head) await Promise.all([parseBounce(raw, head), readAddressee(raw, head.from)]);
      expect(await classifySignedReply(raw)).not.toBe("approve");
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 300 });
});
