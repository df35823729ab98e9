import { gzipSync } from "node:zlib";
import { Hono } from "hono";
import { mount } from "hono/mount";
import { expect, onTestFinished, test } from "vitest";
import { samples } from "./samples.js";
import { expectAccessible, expectText, getButton, getRegion, PREFIX, serveApp, startInspector } from "./support.js";

const { open, propose, post, deny, origin, service } = await startInspector({
  // Nothing listens on this port, so each notification fails.
  webhooks: [{ url: "http://127.0.0.1:1/hook", secret: `whsec_${btoa("a-secret-of-thirty-two-bytes-here")}` }],
});
const openProposal = async (action, args, as = "ana") => open(as, `/requests/${(await propose(action, args)).id}`);

async function serveForTest(app) {
  const served = await serveApp(app);
  onTestFinished(() => void served.server.close());
  return served;
}

test.each([
  [
    "send_email",
    "Message",
    /From support@.* To maria.* Subject Your.*Northwind support label.pdf 48,213 bytes SHA-256 9f2c/,
  ],
  ["charge", "Receipt", /3 × Desk lamp, brass 144.00 EUR.*Total 148.50 EUR Seller Northwind Account Visa/],
  ["change_plan", "Change", /plan starter team seats 3 12.*prorated/],
  ["delete_orders", "Deletion", /3 to delete from orders ord_1001 ord_1002 ord_1007.*11 in order_lines: deleted/],
])("%s is read as a %s, beside its exact arguments", async (action, kind, text) => {
  const page = await openProposal(action, samples[action]);
  await expectText(getRegion(page, kind), text);
  for (const value of Object.values(samples[action]).flat()) {
    await expectText(getRegion(page, "Exact arguments"), String(value).replace(/\s+/g, " "));
  }
  await expectAccessible(page);
});

test("a display that is malformed, or leaves an argument out, hides nothing", async () => {
  const page = await open("ana", "/");
  for (const display of [
    { title: { no: 1 }, verb: 7, facts: "text", view: { kind: "message", to: "not a list" } },
    { title: " ", view: { kind: "purchase", items: [], total: 0.5, currency: "?", decimals: 500 } },
    { view: null, facts: [null] },
  ]) {
    const { id } = await propose("anything", { display, constructor: "kept", count: "5", none: "" });
    await page.goto(`${origin}${PREFIX}/requests/${id}`);
    await expectText(getRegion(page, "Exact arguments"), "constructor kept");
    expect(await page.locator(".quoted").allInnerTexts()).toEqual(expect.arrayContaining(["5", ""]));
    await getButton(page, "Approve anything").waitFor();
  }
});

test("an argument named __proto__ is still on the page after a refetch", async () => {
  const page = await openProposal("raw", JSON.parse('{ "__proto__": { "admin": true }, "note": "plain" }'));
  await getButton(page, /^Approve/).click();
  await expectText(getRegion(page, "Outcome"), "Succeeded");
  await expectText(getRegion(page, "Exact arguments"), "__proto__ admin true note plain");
});

test("markup stays text, and invisible characters are shown as code points", async () => {
  const text = '<img src=x onerror="alert(1)"> pay\u200bment \u202Efdp.exe';
  const page = await openProposal("send_email", {
    ...samples.send_email,
    to: ["billing@p\u0430ypal.com"],
    subject: text,
    text,
  });
  for (const part of [page.locator("h1"), getRegion(page, "Message"), getRegion(page, "Exact arguments")]) {
    await expectText(part, '<img src=x onerror="alert(1)"> pay⟨U+200B⟩ment ⟨U+202E⟩fdp.exe');
    await expectText(part, "ypal.com⟨Cyrillic \u0430 U+0430⟩");
  }
  expect(await page.locator("main img").count()).toBe(0);
  expect(await page.title()).not.toContain("\u202E");
});

test("HTML mail keeps its styles, but runs nothing and opens no connection", async () => {
  const { server, origin: elsewhere } = await serveForTest(new Hono());
  let connections = 0;
  server.on("connection", () => connections++);
  const html = `<LINK rel="preconnect" href="${elsewhere}"><meta http-equiv="refresh" content="0;url=${elsewhere}">
    <style>@import "${elsewhere}/a.css"; body { background: url(${elsewhere}/b.png) }</style>
    <p style="color: rgb(0, 128, 128)">Hello</p><script>document.body.append("It ran")</script>
    <img src="${elsewhere}/pixel.gif"><iframe srcdoc="&lt;link rel=preconnect href=${elsewhere}>"></iframe>
    <a href="${elsewhere.replace("//", "//bank.example@")}/log\nin">bank.\nexample</a>
    <p><template shadowrootmode="open"><a href="/shade">inside</a></template></p><form><input name="getAttributeNames"></form>`;
  const page = await openProposal("send_email", { ...samples.send_email, html });
  const frame = page.frameLocator("iframe");
  expect(await frame.getByText("Hello").evaluate((element) => getComputedStyle(element).color)).toBe(
    "rgb(0, 128, 128)",
  );
  await expectText(getRegion(page, "Message"), `${elsewhere}/login (“bank. example”) /shade (“inside”)`);
  await expectAccessible(page);
  expect(await frame.locator("body").innerText()).not.toContain("It ran");
  await page.getByRole("tab", { name: "Source" }).click();
  await expectText(page.getByRole("tabpanel"), '<LINK rel="preconnect"');
  expect(connections).toBe(0);
});

test("an argument of a megabyte is rendered in full, with its length and its diff", async () => {
  const page = await openProposal("raw", { body: `${"Nothing to see here.\n".repeat(45_000)}THE END`, after: "last" });
  await page.getByText("945,007 characters").waitFor();
  expect(await getRegion(page, "Exact arguments").textContent()).toMatch(/THE END.*afterlast$/);

  const id = page.url().split("/").at(-1);
  const args = { body: `${"Nothing to see here.\n".repeat(45_000)}THE TWIST`, after: "last" };
  await post("ben", `/v1/requests/${id}/versions`, { version: 1, args });
  const changes = getRegion(page, "Changes from version 1 to 2");
  await expectText(changes, /944,804 characters unchanged .*THE ENDTWIST$/);
});

test("a large message beyond ASCII is laid out only where it is in view, and deeply nested HTML is not rendered", async () => {
  const text = `${"漢字 Привет ".repeat(5000)}\u202Eend`;
  const page = await openProposal("send_email", { ...samples.send_email, text, html: "<div><a href=x>".repeat(3000) });
  await expectText(getRegion(page, "Message"), "too many tags to draw");
  expect(await page.locator("iframe").count()).toBe(0);
  expect(await page.locator(".letter .long-box").textContent()).toBe(text.replace("\u202E", "⟨U+202E⟩"));
  const last = page.locator(".letter .text").last();
  expect(await last.evaluate((element) => element.checkVisibility({ contentVisibilityAuto: true }))).toBe(false);
});

test("filters are stored in the URL, and history is searched", async () => {
  await propose("refund", samples.refund, { subject: "Ticket 7 & more" });
  await deny(await propose("delete_orders", samples.delete_orders, { subject: "Ticket 7 & more" }));
  const page = await open("ana", "/");
  const rows = page.locator("a.row");
  await page.getByLabel("Subject").fill("Ticket 7 & more ");
  await expectText(rows, /^Refund [^\n]*left$/);
  await page.getByLabel("Status").selectOption("denied");
  await page.reload();
  await expectText(rows, /^Delete 3 orders.*denied by ana/);
  await expectAccessible(page);
  await page.getByLabel("Tier").selectOption("send");
  await expectText(page.locator("main"), "No request matches");

  await page.getByRole("link", { name: "History" }).click();
  await page.getByRole("searchbox").fill("ticket 7");
  await expect.poll(() => rows.count()).toBe(2);
  await page.getByRole("link", { name: "Overview" }).click();
  await expectText(getRegion(page, "Decisions by action"), "delete_orders 0% approved · 0% edited · 100% denied");
  await expectAccessible(page);
});

test("an admin sees why a notification has not arrived", async () => {
  await expectText(
    getRegion(await openProposal("refund", samples.refund, "admin"), "Notifications"),
    /Queued.*(refused|ECONNREFUSED)/i,
  );
});

test("an empty inbox, a missing request and a missing identity each show a message", async () => {
  const page = await open("fay", "/");
  await expectText(page.locator("main"), "Nothing is waiting for you");
  await page.goto(`${origin}${PREFIX}/requests/nothing`);
  await expectText(page.locator("main"), "There is no such request, or you have no permission to view it");
  await page.context().clearCookies();
  await expectText(page.locator("main"), "You are not signed in");
  expect(await page.locator("input").count()).toBe(0);
  await expectAccessible(page);
});

test("it works mounted, at the root and behind a proxy, on under 200 kB of its own script", async () => {
  const { id } = await propose("refund", samples.refund);
  const { origin: root } = await serveForTest(service.app);
  const { origin: proxy } = await serveForTest(new Hono().all("/behind/it/*", mount(service.app.fetch)));
  const page = await open("ana", "/nothing");
  const loaded = new Map();
  page.on("response", (response) => loaded.set(response.url(), response));
  for (const base of [origin + PREFIX, root, `${proxy}/behind/it`]) {
    for (const path of ["", "/", `/requests/${id}`]) {
      await page.goto(`${base}${path}?tier=purchase`);
      await expectText(page.locator("main"), "ord_4417");
    }
  }
  const urls = [...loaded.keys()];
  expect(urls.filter((url) => ![origin, root, proxy].includes(new URL(url).origin))).toEqual([]);
  const scripts = urls.filter((url) => url.startsWith(`${root}/`) && url.endsWith(".js"));
  const sizes = await Promise.all(scripts.map(async (url) => gzipSync(await (await fetch(url)).text()).length));
  expect(sizes.length).toBeGreaterThan(1);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(200_000);
});
