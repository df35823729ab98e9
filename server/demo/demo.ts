import { resolve } from "node:path";
import { Hono } from "hono";
import { initChatModel } from "langchain";
import { ScriptedChatModel } from "../../graphs/examples/scripted-chat-model.js";
import { ScriptedModel } from "../../graphs/examples/scripted-model.js";
import { chatPolicy, createShopChat } from "../../graphs/examples/shop-chat.js";
import { createShopTools, createSupportDesk, policy } from "../../graphs/examples/support-desk.js";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { parseOptions } from "../../nodes/common/options.js";
import { startHttpServer } from "../http/listen.js";
import { composeService } from "../service.js";
import { openData } from "./data.js";
import { openDesk } from "./desk.js";
import { NOTIFICATION_SENDER, startInbox } from "./inbox.js";
import { RETURN_THREADS, returnsGraph } from "./returns.js";
import { createDemoApp } from "./routes.js";
import { Settings } from "./settings.js";
import { formatWelcome } from "./welcome.js";

const loadModel = (name: string) =>
  initChatModel(name).catch((cause) => {
    const remedy = "Set DEMO_MODEL to provider:model, install that provider's package and set its API key.";
    throw new Problem("invalid_option", { detail: `DEMO_MODEL: ${getErrorMessage(cause)}.`, remedy, cause });
  });

/** Starts the demo, and returns its startup message. */
export async function startDemo(env: NodeJS.ProcessEnv) {
  const variables = Object.entries(env).map(([name, value]) => [name, value?.trim() || undefined]);
  const settings = parseOptions("The environment", Settings, Object.fromEntries(variables));
  const model = settings.DEMO_MODEL ? await loadModel(settings.DEMO_MODEL) : new ScriptedModel({});

  // Notifications link to the service, so the port is bound before the service is created. Early requests wait.
  const { promise: ready, resolve: serve } = Promise.withResolvers<Hono>();
  const frontApp = new Hono().all("*", async (c) => (await ready).fetch(c.req.raw, c.env));
  const server = await startHttpServer(frontApp, { port: settings.PORT });

  const inbox = await startInbox((mail) => data.addMail(mail));
  const database = { connect: () => db.pool.connect() };
  const tools = createShopTools({ database, smtp: settings.DEMO_SMTP_URL ?? inbox, from: settings.DEMO_FROM });
  const { service, parts } = await composeService({
    graphs: {
      desk: createSupportDesk({ model, tools }),
      returns: returnsGraph,
      chat: createShopChat({ model: settings.DEMO_MODEL ? model : new ScriptedChatModel({}), tools }),
    },
    policy: (call) => (call.thread.graph === "chat" ? chatPolicy(call) : policy(call)),
    mayInspect: ({ roles }) => roles.includes("reviewer"),
    database: { embedded: resolve(settings.DEMO_DIR) },
    publicUrl: server.url,
    // The reviewer's address is fictitious, so notifications always go to the local inbox.
    email: { smtp: inbox, from: `Countersign <${NOTIFICATION_SENDER}>` },
    log: "warn",
  });
  const { db } = parts;
  const data = await openData(db);
  const desk = await openDesk(service, data);

  await service.start();
  // Retries failed threads, as the model's API key may have been invalid at the last start.
  for (const { id, status } of await desk.listThreads(100)) if (status === "failed") await desk.retry(id);
  for (const body of RETURN_THREADS) await desk.startThread(body);
  const threads = [];
  for (const ticket of (await data.listTickets()).toReversed()) threads.push(await desk.start(ticket));
  const [first] = await Promise.all(threads.map(({ id }) => service.wait(id, { timeout: "10s" })));
  serve(createDemoApp(parts, data, desk, settings));

  return {
    lines: formatWelcome(server.url, settings, desk, first),
    close: () => service.close({ timeout: "5s" }),
  };
}
