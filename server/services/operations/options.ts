import { z } from "zod";
import { durationSchema } from "../../../nodes/common/options.js";

/** 90 may be meant as days and "6m" as months. Parsed as milliseconds and minutes, they would erase everything. */
const RETENTION_ERROR = 'expected text with a clear unit, such as "90d", "1y" or "10 minutes"';

export const operationOptions = {
  /** The key that seals the audit log. Default: `COUNTERSIGN_AUDIT_KEY`, or a generated file beside the embedded database. */
  auditKey: z
    .string()
    .trim()
    .optional()
    .transform((key) => key || process.env.COUNTERSIGN_AUDIT_KEY?.trim() || undefined)
    .refine((key) => !key || key.length >= 32, "auditKey or COUNTERSIGN_AUDIT_KEY needs at least 32 random characters"),
  /** How long a thread's content is kept after it ends. Default: no limit. */
  retention: z
    .string({ error: RETENTION_ERROR })
    .refine((text) => !/^[\d\s.]+m\s*$/i.test(text), RETENTION_ERROR)
    .pipe(durationSchema as z.ZodType<number, string>)
    .optional(),
  /** A bearer token for `/metrics`, which otherwise requires the key of an admin or auditor. */
  metricsToken: z.string().trim().min(16).optional(),
};
