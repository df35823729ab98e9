// One replica, as a process of its own. Its lease, polling and connection settings are the defaults.
import { gatedTools } from "countersign";
import { createService } from "countersign/server";
import { createAgent } from "langchain";
import { createScriptedModel } from "../support/model.js";
import { createUserDirectory } from "../support/people.js";
import { installTracer } from "../support/tracer.js";
import { createApplication } from "./app.js";

const settings = JSON.parse(process.argv[2]);
const { database, schema, smtp } = settings;
// Every second replica takes the traced path, so threads also move between the two paths.
if (/[13579]$/.test(settings.name)) installTracer();

let { skew } = settings;
const NativeDate = Date;
const now = () => NativeDate.now() + skew;
globalThis.Date = new Proxy(NativeDate, {
  construct: (target, input, kind) => Reflect.construct(target, input.length ? input : [now()], kind),
  get: (target, key) => (key === "now" ? now : target[key]),
});
process.on("message", (message) => ({ skew } = message));
process.on("disconnect", () => process.exit(1));

const { graphs, policy } = createApplication(settings);
if (smtp) {
  const { sendEmail } = await import("countersign/actions");
  const model = createScriptedModel([
    [{ name: "send_email", args: { to: ["ana@example.com"], subject: "Hello", text: "Once" } }],
  ]);
  graphs.mail = createAgent({ model, tools: gatedTools([sendEmail({ smtp, from: "desk@example.com" })]) });
}

const service = await createService({
  graphs,
  policy,
  database,
  schema,
  identity: createUserDirectory().identity,
  log: "warn",
});
process.on("SIGTERM", () => service.close({ timeout: "5s" }).then(() => process.exit(0)));
process.send(await service.listen({ port: 0 }));
