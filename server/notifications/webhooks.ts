import { hash } from "node:crypto";
import type { Notifier, Webhook } from "./options.js";
import { postJson } from "./post-json.js";

/** Creates a notifier that posts Standard Webhooks to `url`. */
export function createWebhookNotifier({ url, secret, name, ...filters }: Webhook): Notifier & { webhookUrl: URL } {
  return {
    ...filters,
    webhookUrl: url,
    // A URL's path can be a secret, so the default name omits it.
    name: name ?? `webhook ${url.host} ${hash("sha256", url.href).slice(0, 8)}`,
    async send(payload, { id, signal }) {
      const { Webhook: Signer } = await import("standardwebhooks");
      const body = JSON.stringify(payload);
      const now = new Date();
      const headers = {
        "webhook-id": id,
        "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
        "webhook-signature": secret.map((key) => new Signer(key).sign(id, now, body)).join(" "),
      };
      await postJson(url, body, headers, signal);
    },
  };
}
