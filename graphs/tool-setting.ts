import { z } from "zod";
import { describeIssues } from "../nodes/common/options.js";
import type { Tier } from "../nodes/domain/schemas.js";
import type { ActionOptions } from "../nodes/execution/action.js";

/** The schema of a tool's setting: a tier, or options that `optionsSchema` validates without transforming them. */
export const createToolSettingSchema = <Options extends ActionOptions>(optionsSchema: z.ZodType) =>
  z
    .custom<Tier | Options>()
    .transform((setting) => (typeof setting === "string" ? { tier: setting } : setting) as Options)
    .superRefine((options, context) => {
      const { error } = optionsSchema.safeParse(options);
      if (error) context.addIssue(describeIssues(error.issues));
    });
