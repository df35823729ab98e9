// The link in a real notification, through a proxy that strips the path prefix and rewrites Host.
import { Hono } from "hono";
import { proxy } from "hono/proxy";
import { afterAll, expect, test } from "vitest";
import { resolver, SECRET } from "../server/notifications/mailer.js";
import { startInbox } from "../support/smtp.js";
import { samples } from "./samples.js";
import { expectText, getButton, getRegion, PREFIX, serveApp, startInspector } from "./support.js";

const outer = new Hono().all(`${PREFIX}/*`, (c) => {
  const { pathname, search } = new URL(c.req.url);
  const headers = { ...c.req.header(), host: new URL(back.origin).host };
  return proxy(back.origin + pathname.slice(PREFIX.length) + search, { raw: c.req.raw, headers });
});
const [front, inbox] = await Promise.all([serveApp(outer), startInbox()]);
const { service, open, propose, read, events, effects, post } = await startInspector({
  publicUrl: `${front.origin}${PREFIX}/`,
  email: { smtp: inbox.url, from: "approvals@example.com", gather: 1, replies: { webhookSecret: SECRET, resolver } },
});
const back = await serveApp(service.app);
afterAll(async () => {
  for (const { server } of [front, back]) server.close().closeAllConnections();
  await inbox.close();
});

/** Every URL in the text and the HTML of Ana's first notification of a request. */
async function listNotificationLinks(request) {
  const findNotification = () =>
    inbox.messages.find(({ to, text }) => to[0] === "ana@example.com" && text.includes(request.id));
  await expect.poll(findNotification).toBeDefined();
  return `${findNotification().text} ${findNotification().parsed.html}`.match(/https?:\/\/[^\s"<]+/g);
}

test("a scanner that fetches every link and runs its page decides nothing, and the approver's click works", async () => {
  const request = await propose("refund", samples.refund);
  const links = await listNotificationLinks(request);
  expect(links).toEqual(Array(2).fill(`${front.origin}${PREFIX}/requests/${request.id}?version=1`));
  const before = await events(request);
  for (const link of links) {
    for (const method of ["HEAD", "GET"]) {
      for (const cookie of ["", "user=ana"]) {
        const headers = { cookie, accept: "text/html", "user-agent": "Mozilla/5.0" };
        const answer = await fetch(link, { method, headers });
        expect(answer.status).toBe(200);
        expect(await answer.text()).not.toContain(request.digest);
      }
    }
  }
  await expectText((await open(undefined, links[0])).locator("body"), /sign(ed)? in/i);
  const page = await open("ana", links[0]);
  await expectText(getRegion(page, "Notifications"), "ana@example.com Notified");
  expect(await read(request)).toMatchObject({ status: "pending", votes: [] });
  expect(await events(request)).toEqual(before);
  expect(effects).toEqual([]);

  await getButton(page, "Approve refund").click();
  await expectText(getRegion(page, "Outcome"), "Succeeded");
  expect(effects).toEqual([request.args]);
  expect(page.url()).toBe(links[0]);
});

test("a stale link shows the current version, with a warning", async () => {
  const request = await propose("refund", { ...samples.refund, orderId: "old" });
  const [link] = await listNotificationLinks(request);
  await post("ben", `/v1/requests/${request.id}/versions`, { version: 1, args: { ...request.args, cents: 1 } });
  await expectText((await open("ana", link)).locator("main"), "Your link was for version 1; this is version 2");
});
