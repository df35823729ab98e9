import { expect, test } from "vitest";
import { readDecision } from "../../../server/notifications/email/decision.js";
import { buildMultipart, buildTextPart, html, MAIL_CLIENTS } from "./mail-clients.js";

const HEADERS = "From: Ana Lima <ana@example.com>\r\nSubject: Re: Refund\r\n";
const SETTINGS = { approve: ["approve"], deny: ["deny"], address: "approvals@example.com" };
const QUOTATION = "On 5 Jan 2027, at 09:00, Approvals <approvals@example.com> wrote:\n> Reply only if you agree.";

const readReply = (content: string) => readDecision(Buffer.from(HEADERS + content), SETTINGS);
const encodeBodies = (text: string) => [buildTextPart(text), html(text.replaceAll("\n", "<br>"))];

test.for([
  "only if the amount is under 50",
  "\n\nOnly If Ben Agrees",
  "ONLY THE SHIPPING",
  "Max 50",
  "$40",
  "Friday",
  "?",
  "deny",
  "To ben@example.com",
  "send it to the old address",
  "pod warunkiem że Ben się zgodzi",
  "50ドル未満なら",
  "Thanks, but halve it",
  "Thanks, refund the shipping alone",
  "Thanks,\nAna\n\nP.S. Not before Friday",
  "Ana Lima\nsend it to the old address",
  "-- \nAna\nonly if the amount is under 50",
  "Sent from my iPhone\nunless Ben objects",
  "Pay on 7 Jan 2027",
])("an approval followed by %j is conditional", async (text) => {
  for (const content of [...encodeBodies(`Approve\n${text}`), buildTextPart(`Approve\n${text}\n${QUOTATION}`)]) {
    expect(await readReply(content)).toBe("conditional");
  }
});

test.for([
  "Ana",
  "- ana",
  "AL",
  "Thanks!",
  "Thanks, Ana",
  "\nBest regards,\nAnnie",
  "Mit freundlichen Grüßen\nAna Lima",
  "Ana Lima\nHead of accounts payable | Northwind Ltd.\n12 Main Street, London\nTel: +44 20 7946 0000\nwww.example.com",
  "-- \nAna Lima\nwe make lamps that last a lifetime",
  "Sent from my iPhone",
  "Ana\n\nThis email is confidential. If you are not\nthe intended recipient, delete it.",
  "\nTo approvals@example.com",
])("an approval followed by the signature %j counts", async (text) => {
  for (const content of [...encodeBodies(`Approve\n${text}`), buildTextPart(`Approve\n${text}\n\n${QUOTATION}`)]) {
    expect(await readReply(content)).toBe("approve");
  }
});

test.for([
  buildTextPart(`Approve\n\n${QUOTATION}\n\nthe shipping alone`),
  buildTextPart("Approve\n> cents: 2500\nonly 2000\n> notify: true"),
  html("Approve<blockquote>Refund</blockquote>the shipping alone"),
  buildMultipart("alternative", buildTextPart("Approve"), html("Approve<p>the shipping alone</p>")),
])("a condition in a quotation, below it or in one part only is found: %#", async (content) => {
  expect(await readReply(content)).toBe("conditional");
});

test.for(Object.keys(MAIL_CLIENTS))("a condition sent from %s is found", async (name) => {
  expect(await readReply(MAIL_CLIENTS[name]("Approve\r\nthe shipping alone"))).not.toBe("approve");
});

test("a denial counts whatever follows it", async () => {
  expect(await readReply(buildTextPart("Deny\nunless the amount is under 50"))).toBe("deny");
});
