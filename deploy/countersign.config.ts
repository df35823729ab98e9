import { defineAction } from "countersign";
import type { ServiceOptions } from "countersign/server";
import { z } from "zod";

const announce = defineAction({
  name: "announce",
  description: "Write a line to the container's log",
  tier: "send",
  schema: z.object({ text: z.string() }),
  execute: ({ text }) => console.log(JSON.stringify(text)),
});

export default {
  actions: [announce],
  database: process.env.DATABASE_URL,
  // With NODE_ENV=production, as in the image, the service does not start without it.
  auditKey: process.env.COUNTERSIGN_AUDIT_KEY,
  metricsToken: process.env.METRICS_TOKEN || undefined,
  publicUrl: process.env.PUBLIC_URL,
} satisfies ServiceOptions;
