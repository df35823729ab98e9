import { expect, test } from "vitest";
import { readAddressee, readDecision, readDenialReason } from "../../../server/notifications/email/decision.js";
import { buildTextPart, html, MAIL_CLIENTS } from "./mail-clients.js";

const SETTINGS = {
  approve: ["approve", "approved", "承認"],
  deny: ["deny", "denied"],
  address: "approvals@example.com",
};
const buildMessage = (content: string, subject = "Re: Refund") =>
  Buffer.from(`From: Ana Lima <ana@example.com>\r\nSubject: ${subject}\r\n${content}`);
const encodeMessages = (text: string) =>
  [buildTextPart(text), html(text.replaceAll("\n", "<br>"))].map((content) => buildMessage(content));

test.for([
  ...["Approve.", "Approved, thanks!", "approved thanks", "APPROVED!!", "Approved - thank you, Ana", "Approved. Ana"],
  ...["*Approved*", "Approved 👍", "Approved. Best regards, Ana Lima", "承認。", "Approve,\nAna"],
])("%j approves", async (text) => {
  for (const message of encodeMessages(text)) expect(await readDecision(message, SETTINGS)).toBe("approve");
});

test.for([
  ...["Approve if…", "Approve?", "Approve!?", "Not approved", "Approve...", "Approve…", "Approve:", "Approved 👎"],
  ...[
    "Approve, no thanks",
    "Approved, thanks, but halve it",
    "Approved, Ben",
    "Approve 50",
    "Approve - $5",
    "Approver",
  ],
  ...["Approve best", "Approve a", "Approve Ana", "Approved by Ben", "Approve/Deny", "Approve, deny", "承認しない"],
  ...[
    "Approved, thanks?",
    "Approved, thanks!\nonly the shipping",
    "Approve ❌",
    "Approved, not",
    "Approve, Ana Friday",
  ],
  ...["Deny?", "Deny!?", "Deny if it is over 50", "Deny nothing", "Deny-list the card", "Deny/Approve"],
])("%j decides nothing", async (text) => {
  for (const message of encodeMessages(text))
    expect(["unclear", "conditional"]).toContain(await readDecision(message, SETTINGS));
});

test.for([
  ["Deny.", undefined],
  ["Denied, thanks!\nAna", undefined],
  ["Deny\n\nTo approvals@example.com", undefined],
  ["Deny - wrong customer", "wrong customer"],
  ["Denied because Ben paid it", "because Ben paid it"],
  ["Deny: Wrong customer.\nUse Zoë's account.\n\nThanks,\nAna", "Wrong customer.\nUse Zoë's account."],
  ["Deny\n\nWrong Customer\nAna Lima\nHead of accounts", "Wrong Customer"],
  ["Deny\nBest to ask Ben\nSent from my iPhone", "Best to ask Ben"],
])("%j denies with the reason %j", async ([text, reason]) => {
  for (const message of encodeMessages(text)) {
    expect(await readDecision(message, SETTINGS)).toBe("deny");
    expect(await readDenialReason(message, SETTINGS)).toBe(reason);
  }
});

test.for(Object.keys(MAIL_CLIENTS))("a denial's reason from %s excludes the quoted notification", async (name) => {
  expect(await readDenialReason(buildMessage(MAIL_CLIENTS[name]("Deny - wrong customer")), SETTINGS)).toBe(
    "wrong customer",
  );
});

test.for(["[EXTERNAL]", "[EXT] [Bulk]", "EXTERNAL:", "**External**", "(External)"])(
  "the subject tag %s hides neither a reply prefix nor a forward prefix",
  async (tag) => {
    const content = buildTextPart("Approve\n\nTo approvals@example.com");
    expect(await readAddressee(buildMessage(content, `${tag} RE: Refund`), "ana@example.com")).toBe(SETTINGS.address);
    expect(await readDecision(buildMessage(content, `${tag} FW: Refund`), SETTINGS)).toBe("forwarded");
  },
);
