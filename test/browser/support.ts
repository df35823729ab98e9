// A real service under a path prefix, and Chromium to use it.
import { once } from "node:events";
import { AxeBuilder } from "@axe-core/playwright";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { chromium } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { createUserDirectory } from "../support/people.js";
import { findChromium } from "../support/programs.js";
import { startService } from "../support/service.js";
import { createSampleActions } from "./samples.js";

export const PREFIX = "/tools/approvals";

/** Serves an app on a free port. */
export async function serveApp(app) {
  const server = serve({ fetch: app.fetch, port: 0, hostname: "127.0.0.1", overrideGlobalObjects: false });
  await once(server, "listening");
  return { server, origin: `http://127.0.0.1:${server.address().port}` };
}

/** Call it at the top of a file. Users authenticate with a cookie that holds their id, unless `options` sets `identity`. */
export async function startInspector(options: object | ((url: string) => object) = {}) {
  const host = new Hono();
  const { server, origin } = await serveApp(host);
  const serviceOptions = typeof options === "function" ? options(origin + PREFIX) : options;
  const effects = [];
  const { people, identity } = createUserDirectory();
  const authenticate = async (request) =>
    (await identity.authenticate(request)) ?? people[/user=(\w+)/.exec(request.headers.get("cookie") ?? "")?.[1]];
  const [started, browser] = await Promise.all([
    startService({
      keep: true,
      actions: createSampleActions(effects),
      identity: { ...identity, authenticate },
      ...serviceOptions,
    }),
    chromium.launch({ executablePath: findChromium() }),
  ]);
  host.route(PREFIX, started.service.app);
  afterAll(async () => {
    await browser.close();
    server.close();
    await started.service.close({ timeout: "2s" });
  });

  /** Opens a page as user `as`. The test fails if the page throws, or violates its content security policy. */
  async function open(as: string | undefined, path: string, settings = {}) {
    const context = await browser.newContext(settings);
    context.setDefaultTimeout(30_000);
    if (as) await context.addCookies([{ name: "user", value: as, url: origin, sameSite: "Strict" }]);
    const page = await context.newPage();
    const pageErrors = [];
    page.on("pageerror", (error) => pageErrors.push(error.message));
    page.on("console", (message) => /-src 'self'/.test(message.text()) && pageErrors.push(message.text()));
    onTestFinished(async () => {
      await context.close();
      expect(pageErrors).toEqual([]);
    });
    await page.goto(path.startsWith("http") ? path : origin + PREFIX + path);
    return page;
  }

  async function propose(action: string, args: object, extra = {}) {
    const { status, body } = await started.post("bot", "/v1/requests", { action, args, ...extra });
    expect(status, body.detail).toBeLessThan(300);
    return body;
  }

  return { ...started, people, effects, origin, open, propose };
}

export const getButton = (page, name: string | RegExp) => page.getByRole("button", { name });
export const getRegion = (page, name: string | RegExp) => page.getByRole("region", { name, exact: true });

/** Makes a round trip from the page, after which every request that it started earlier has been reported. */
export const flushRequests = (page) => page.evaluate((url) => fetch(url).then(() => {}), `${PREFIX}/v1/me`);

/** Waits until the visible text of `locator` matches `text`. */
export const expectText = (locator, text: string | RegExp) =>
  expect.poll(async () => (await locator.allInnerTexts()).join("\n").replace(/\s+/g, " ")).toMatch(text);

/** Runs every axe rule in a wide light viewport and a narrow dark one, and checks for horizontal overflow. */
export async function expectAccessible(page) {
  await expect.poll(() => page.getByRole("status", { name: "Loading" }).count()).toBe(0);
  for (const [width, colorScheme] of [
    [1280, "light"],
    [375, "dark"],
  ]) {
    await page.setViewportSize({ width, height: 2400 });
    await page.emulateMedia({ colorScheme });
    // No script can run in a message's frame, axe's included.
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().options({ iframes: false }).analyze();
    expect(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`))).toEqual([]);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(width);
  }
}
