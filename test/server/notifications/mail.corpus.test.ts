// Real mail from many clients, in the directory that MAIL_CORPUS names.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readDecision } from "../../../server/notifications/email/decision.js";
import { parseBounce, parseHeaders } from "../../../server/notifications/email/incoming.js";

const AMBIGUOUS = /thunderbird|inline_reply|forward_header/;
/** One file has different HTML and text parts. */
const REPLY_TEXT = /Hello|Allo! Follow up MIME!/g;

function readCorpusFiles(directory: string) {
  const path = join(process.env.MAIL_CORPUS!, directory);
  const names = readdirSync(path).filter((name) => /\.(eml|txt)$/.test(name));
  return names.map((name) => ({ name, text: readFileSync(join(path, name), "latin1") }));
}

const toBytes = (text: string) => Buffer.from(text, "latin1");
const classifyReply = (text: string) => readDecision(toBytes(text), { approve: ["approve"], deny: ["deny"] });
const buildMessage = (body: string) => `Subject: Re: Refund\nContent-Type: text/plain; charset=utf-8\n\n${body}`;

/** Replaces text in every part, base64 or not. */
const replaceInAllParts = (text: string, from: RegExp, to: string) =>
  text.replace(from, to).replace(/^[A-Za-z0-9+/]{100,}=*$/gm, (line) => btoa(atob(line).replace(from, to)));

test.for(readCorpusFiles("auto-replies"))("$name is an automatic reply, not a bounce", async ({ text }) => {
  expect(await parseHeaders(toBytes(text))).toMatchObject({ isAutomatic: true, isDeliveryReport: false });
});

test.for(readCorpusFiles("bounces"))("$name is a bounce", async ({ text }) => {
  const head = await parseHeaders(toBytes(text));
  expect(head).toMatchObject({ isAutomatic: true, isDeliveryReport: true });
  expect(await parseBounce(toBytes(text), head!)).toMatchObject({ cause: expect.stringMatching(/\w/) });
});

test.for(readCorpusFiles("replies"))("$name decides only by its own text", async ({ name, text }) => {
  expect(await parseHeaders(toBytes(text))).toMatchObject({ isAutomatic: false, from: expect.stringContaining("@") });
  expect(await classifyReply(text)).toBe("unclear");
  expect(await classifyReply(replaceInAllParts(text, /\bHi\b/g, "approve"))).toBe("unclear");
  for (const word of ["approve", "deny"]) {
    expect(await classifyReply(replaceInAllParts(text, REPLY_TEXT, word))).toBe(
      AMBIGUOUS.test(name) ? "unclear" : word,
    );
  }
});

test.for(readCorpusFiles("reply-bodies"))("$name decides only by its own text", async ({ name, text }) => {
  const [replyText] = text.match(/I think option A is great\.|^(?!On Dec)(.+\r?\n)*.+/) ?? [""];
  const pending = expect.stringMatching(/unclear|forwarded/);
  expect(await classifyReply(buildMessage(text))).toEqual(pending);
  expect(await classifyReply(buildMessage(text.replace(replyText, "approve")))).toEqual(
    AMBIGUOUS.test(name) ? pending : "approve",
  );
  for (const quoted of ["approve", "> approve"]) {
    expect(await classifyReply(buildMessage(`${text}\n${quoted}\n`))).toEqual(pending);
    expect(await classifyReply(buildMessage(`${text.replace(replyText, "")}\n${quoted}\n`))).toEqual(pending);
  }
});
