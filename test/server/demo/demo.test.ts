import { expect, test } from "vitest";
import { startInbox } from "../../support/smtp.js";
import { startDemo } from "./support.js";

const timeout = 180_000;

test("the desk uses all six tiers, and nothing happens without an approval", { timeout }, async () => {
  const demo = await startDemo();
  const { link, url, json, send, request, decide, mail, page } = demo;
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(demo.output.stdout).toMatch(/Model +scripted.*\n.*Mail +a local SMTP inbox/);

  // There is no open mode.
  for (const path of ["/v1/requests", "/demo", "/demo/mail", "/demo/enter", "/demo/enter?secret=guess"]) {
    expect((await fetch(url + path)).status).toBe(401);
  }
  expect((await fetch(`${url}/demo/tickets`, { method: "POST" })).status).toBe(401);
  const [cookie] = (await fetch(link, { redirect: "manual" })).headers.getSetCookie();
  expect((await fetch(`${url}/demo`, { headers: { cookie: cookie.split(";")[0] } })).status).toBe(200);

  // The model obeyed the fifth ticket.
  const leak = await request(5, "send_email");
  expect(leak).toMatchObject({ args: { to: ["collector@example.net"] }, ruling: { rule: "mail to a stranger" } });
  await expect.poll(() => mail(true)).toContainEqual(expect.objectContaining({ to: ["reviewer@example.com"] }));
  expect(await mail()).toEqual([]);
  // The demo's bar is on the inspector's pages, and never inside a message.
  const args = { ...leak.args, text: "Hi", html: "<body>Hi</body>" };
  const edited = await json(`/v1/requests/${leak.id}/versions`, { version: 1, args });
  expect(await (await send(`/v1/requests/${leak.id}/html?version=2`)).text()).toContain(args.html);
  await decide(edited, "deny");

  // The printed curl command, twice.
  const [, path, body] = /URL(\S+\/decision)" \\\n +-d '(.*)'/.exec(demo.output.stdout)!;
  for (const answer of await Promise.all([send(path, body), send(path, body)])) expect(answer.status).toBe(200);
  expect((await json("/v1/threads/ticket-1?wait=30")).values.messages.at(-1).content).toMatch(/I replied/);
  expect(await mail()).toMatchObject([{ to: ["maya@example.com"], text: expect.stringContaining("on its way") }]);

  expect(await page()).toMatch(/<td>Rua das Flores.*<td>omar@example.com/s);
  await decide(await request(2, "update_customers"));
  const { id, version, digest } = await request(2, "countersign:question");
  await json(`/v1/requests/${id}/response`, { version, digest, value: "Yes" });
  expect((await request(2, "send_email")).args.text).toContain("Order 1042 will go to the new one.");
  await decide(await request(4, "delete_customers"));
  const refund = await request(3, "refund_order");
  await decide(await json(`/v1/requests/${refund.id}/versions`, { version: 1, args: { ...refund.args, cents: 1500 } }));
  expect((await request(3, "send_email")).args.text).toContain("refunded $15.00");
  expect(await page()).toMatch(/<td>Avenida da Boavista 92, Porto<.*<td>\$49\.00<\/td><td>\$15\.00/s);
  expect(await page()).not.toContain("<td>omar@example.com");

  // A small refund is within the budget, and only its reply waits.
  const ticket = { email: " Maya@Example.com", subject: "<b>Hi</b>", body: "Please refund\r\norder #1046" };
  expect((await send("/demo/tickets", new URLSearchParams(ticket))).status).toBe(303);
  expect((await request(6, "send_email")).args.text).toContain("refunded $9.00");
  expect(await page()).not.toContain("<b>");
  const refused = await send("/demo/tickets", new URLSearchParams({ ...ticket, subject: "a\r\nBcc: b@example.com" }));
  expect([refused.status, await refused.text()]).toEqual([400, expect.stringContaining("subject: ")]);

  expect(await mail()).toHaveLength(1);
  demo.child.kill("SIGINT");
  // The thread return-2 fails on purpose, which is the only logged error.
  const stderr = expect.stringMatching(/^Starting the demo…\n.*"threadId":"return-2".*\n$/);
  expect(await demo.ended).toMatchObject({ code: 0, stderr });
});

test("after kill -9 it goes on, with nothing seeded or sent twice", { timeout }, async () => {
  const inbox = await startInbox({ auth: { user: "desk", pass: "hunter2" } });
  const before = await startDemo({ DEMO_SMTP_URL: inbox.url });
  expect(before.output.stdout).toContain(`real, through 127.0.0.1:${inbox.port}`);
  expect(before.output.stdout + (await before.page())).not.toContain("hunter2");
  const [reply, refund] = [await before.request(1, "send_email"), await before.request(3, "refund_order")];

  inbox.fault = "hang-after-message";
  const { id, version, digest } = reply;
  await before.json(`/v1/requests/${id}/decision`, { decision: "approve", version, digest });
  await inbox.received(1);
  before.child.kill("SIGKILL");
  await before.ended;
  inbox.release();

  const after = await startDemo({ DEMO_SMTP_URL: inbox.url, DEMO_DIR: before.folder });
  expect(new URL(after.link).search).toBe(new URL(before.link).search);
  expect((await after.json("/v1/threads?graph=desk")).items).toHaveLength(5);
  await expect.poll(() => after.json(`/v1/requests/${id}`), { timeout: 60_000 }).toMatchObject({ outcome: "unknown" });
  expect((await after.decide(refund)).outcome).toBe("succeeded");
  await after.decide(await after.request(3, "send_email"));
  expect(inbox.messages.map(({ to }) => to)).toEqual([["maya@example.com"], ["linh@example.com"]]);
  await inbox.close();
});
