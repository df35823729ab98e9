import { join } from "node:path";
import { expect } from "vitest";
import { getTsxArguments, startProgram } from "../../support/cli.js";
import { createEmbeddedDatabase, root } from "../../support/database.js";

/** Runs the demo from source, in `DEMO_DIR` or else a new folder, and knows it only by what it prints. */
export async function startDemo(settings = {}) {
  const unset = { DEMO_MODEL: "", DEMO_SMTP_URL: "", DEMO_FROM: "" };
  const env = { PORT: "0", DEMO_DIR: createEmbeddedDatabase().database.embedded, ...unset, ...settings };
  const demo = startProgram(process.execPath, getTsxArguments(join(root, "server/demo/main.ts")), { env });
  const printed = () => demo.output.stdout + demo.output.stderr;
  await expect.poll(printed, { timeout: 90_000 }).toMatch(/Ctrl-C|countersign: /);
  expect(printed()).toMatch(/Ctrl-C/);
  const link = /http\S+/.exec(printed())![0];
  const { origin: url } = new URL(link);
  const headers = { authorization: `Bearer ${/COUNTERSIGN_API_KEY=(\S+)/.exec(printed())![1]}` };

  const send = (path, body?) => fetch(url + path, { method: body ? "POST" : "GET", headers, body, redirect: "manual" });
  const json = async (path, body?) => (await send(path, body && JSON.stringify(body))).json();
  const waiting = async (ticket: number) => (await json(`/v1/threads/ticket-${ticket}`)).requests[0];
  return {
    ...{ ...demo, folder: env.DEMO_DIR, link, url, send, json },
    page: async () => (await send("/demo")).text(),
    mail: async (notices = false) =>
      (await json("/demo/mail")).items.filter(({ isNotification }) => isNotification === notices),
    /** The request on which a ticket's thread comes to wait. */
    async request(ticket: number, action: string) {
      await expect.poll(() => waiting(ticket)).toMatchObject({ action, status: "pending" });
      return waiting(ticket);
    },
    /** Decides, and gives the request once it has ended. */
    async decide({ id, version, digest }, decision = "approve") {
      await json(`/v1/requests/${id}/decision`, { decision, version, digest });
      return json(`/v1/requests/${id}?wait=30`);
    },
  };
}
