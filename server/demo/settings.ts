import { z } from "zod";
import { mailboxOption } from "../../nodes/actions/message.js";

/** The demo's environment variables. */
export const Settings = z.object({
  PORT: z.coerce.number().int().min(0).max(65535).default(4000),
  DEMO_DIR: z.string().default(".countersign/demo"),
  DEMO_MODEL: z.string().optional(),
  DEMO_SMTP_URL: z.url({ protocol: /^smtps?$/, error: "expected a URL such as smtp://user:pass@host:587" }).optional(),
  DEMO_FROM: mailboxOption.default("Support <support@example.com>"),
});
export type Settings = z.output<typeof Settings>;
