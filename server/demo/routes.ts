import { type Context, Hono } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { z } from "zod";
import { Problem } from "../../nodes/common/errors.js";
import { parseRequestInput } from "../../nodes/common/options.js";
import { createForbiddenError } from "../auth/permissions.js";
import { toLoggableError } from "../common/logger.js";
import { toProblemView } from "../common/problem-view.js";
import { Email, TrimmedName } from "../common/schemas/accounts.js";
import type { Parts } from "../composition.js";
import { assertSameSite } from "../http/cross-site.js";
import { limitBody } from "../http/router.js";
import { ASSETS } from "./assets.js";
import { createChatApp } from "./chat.js";
import type { Data } from "./data.js";
import type { Desk } from "./desk.js";
import { DEMO_BANNER, MAX_TICKET_LENGTH, renderDeskPage, renderErrorPage } from "./page.js";
import type { Settings } from "./settings.js";
import { getMailServerHost } from "./welcome.js";

/** How many tickets and messages the page shows. */
const PAGE_SIZE = 100;

const NewTicket = z.object({
  email: Email,
  subject: TrimmedName,
  body: z
    .string()
    .overwrite((text) => text.replaceAll("\r\n", "\n").trim())
    .min(1)
    .max(MAX_TICKET_LENGTH)
    .refine((text) => !text.includes("\0"), "must not contain a NUL character"),
});

const createUnauthenticatedError = () =>
  new Problem("unauthenticated", {
    status: 401,
    detail: "You are not signed in.",
    remedy: "Open the link that `npm start` printed.",
  });

const headers = secureHeaders({
  referrerPolicy: "same-origin",
  strictTransportSecurity: false,
  xFrameOptions: "DENY",
  contentSecurityPolicy: {
    defaultSrc: ["'self'"],
    formAction: ["'self'"],
    baseUri: ["'none'"],
    frameAncestors: ["'none'"],
  },
});

/** The demo's page under `/demo`, and the service everywhere else. */
export function createDemoApp(parts: Parts, data: Data, desk: Desk, settings: Settings): Hono {
  const { identity, options, logger, app } = parts;
  const demo = new Hono().use(headers).onError((error, c) => {
    const problem = toProblemView(error);
    if (problem.status >= 500) logger.error({ error: toLoggableError(error) }, "The demo's page failed");
    return c.html(renderErrorPage(problem), problem.status as 400);
  });

  for (const [name, { type, text }] of Object.entries(ASSETS)) {
    demo.get(`/${name}`, (c) => c.body(text, 200, { "Content-Type": type }));
  }
  demo.get("/enter", async (c) => {
    const response = await desk.signIn(c.req.query("secret") ?? "");
    if (response.status === 429) throw new Problem("rate_limited", await response.json());
    if (!response.ok) throw createUnauthenticatedError();
    for (const cookie of response.headers.getSetCookie()) c.header("Set-Cookie", cookie, { append: true });
    return c.redirect("/", 303);
  });

  demo.use(async (c, next) => {
    const user = await identity.authenticate(c.req.raw);
    if (!user) throw createUnauthenticatedError();
    if (!user.roles.includes("reviewer"))
      throw createForbiddenError("Only a reviewer sees the demo's tickets and mail.");
    c.header("Cache-Control", "no-store");
    await next();
  });
  demo.get("/", async (c) =>
    c.html(
      renderDeskPage({
        tickets: await data.listTickets(PAGE_SIZE),
        threads: await desk.listThreads(PAGE_SIZE),
        pending: await desk.listPendingRequests(PAGE_SIZE),
        mail: await data.listMail(PAGE_SIZE),
        customers: await data.listCustomers(),
        orders: await data.listOrders(),
        server: getMailServerHost(settings),
      }),
    ),
  );
  demo.route("/chat", createChatApp(desk.customerKey));
  demo.get("/mail", async (c) => c.json({ items: await data.listMail(PAGE_SIZE) }));
  demo.post("/tickets", limitBody, async (c) => {
    assertSameSite(c, options.publicUrl);
    for (const ticket of await data.addTicket(parseRequestInput(NewTicket, await c.req.parseBody())))
      await desk.start(ticket);
    return c.redirect("/demo#tickets", 303);
  });

  const forwardToService = async (c: Context) => app.fetch(c.req.raw, c.env);
  // The only HTML under /v1 is a message's, which must be shown as it is.
  return new Hono()
    .route("/demo", demo)
    .all("/v1/*", forwardToService)
    .all("*", (c) => forwardToService(c).then(injectBanner));
}

/** Adds a link back to the demo to the inspector's HTML pages. */
async function injectBanner(response: Response) {
  if (!response.headers.get("content-type")?.startsWith("text/html")) return response;
  const page = (await response.text())
    .replace("</head>", '<link rel="stylesheet" href="/demo/bar.css"></head>')
    .replace("<body>", `<body>${DEMO_BANNER}`);
  return new Response(page, response);
}
