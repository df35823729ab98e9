// Receives inbound email from a provider's webhook.
import { bodyLimit } from "hono/body-limit";
import { z } from "zod";
import { Problem } from "../../../nodes/common/errors.js";
import { MAX_MAIL_BYTES } from "../../notifications/options.js";
import { checkJsonLimits } from "../json-limits.js";
import type { Router } from "../router.js";

/** Allows for the overhead of base64. */
const limitMailBody = bodyLimit({
  maxSize: 1.5 * MAX_MAIL_BYTES,
  onError() {
    throw new Problem("too_large", { status: 413, detail: "The body is larger than 3 MB.", remedy: "Do not retry." });
  },
});

const JsonEnvelope = z.object({ data: z.object({ raw: z.string() }) });

function extractRawMessage(body: Buffer): Buffer {
  checkJsonLimits(body);
  try {
    return Buffer.from(JsonEnvelope.parse(JSON.parse(body.toString())).data.raw, "base64");
  } catch {
    throw new Problem("invalid_request", {
      status: 400,
      detail: "The JSON has no `data.raw`. Authenticating the sender requires the unmodified raw message.",
      remedy: "Send it in base64 as `data.raw`, or as the body with Content-Type message/rfc822.",
    });
  }
}

export function addInboundEmailRoutes(
  router: Router,
  { secrets, receive }: { secrets: string[]; receive(raw: Buffer): Promise<void> },
) {
  router.app.openAPIRegistry.registerPath({
    method: "post",
    path: "/v1/mail",
    summary: "Submit a reply or a bounce, signed as a Standard Webhook",
    request: {
      body: { content: { "message/rfc822": { schema: z.string() }, "application/json": { schema: JsonEnvelope } } },
    },
    responses: { 204: { description: "The message was processed, whether or not it was a valid decision" } },
  });
  router.app.post("/v1/mail", limitMailBody, async (c) => {
    const body = Buffer.from(await c.req.arrayBuffer());
    const { Webhook } = await import("standardwebhooks");
    const isSigned = secrets.some((secret) => {
      try {
        new Webhook(secret).verify(body, c.req.header(), { jsonParse: false });
        return true;
      } catch {
        return false;
      }
    });
    if (!isSigned) {
      throw new Problem("bad_signature", {
        status: 401,
        detail: "The webhook's signature is missing, wrong, or more than five minutes old.",
        remedy: "Sign it as a Standard Webhook, with `email.replies.webhookSecret`.",
      });
    }
    await receive(/json/i.test(c.req.header("content-type") ?? "") ? extractRawMessage(body) : body);
    return c.body(null, 204);
  });
}
