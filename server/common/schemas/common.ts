// Schemas that several routes share.

import { z } from "zod";
import type { ErrorCode } from "../../../nodes/common/error-codes.js";
import { boundedText, Name } from "../../../nodes/domain/schemas.js";

export const isoTime = z.iso.datetime();
export const jsonObject = z.record(z.string(), z.unknown());
export const ProblemView = z
  .looseObject({
    type: z.string(),
    title: z.string(),
    status: z.int(),
    code: z.string<ErrorCode>(),
    detail: z.string(),
    remedy: z.string(),
  })
  .meta({ id: "Problem" });
export type ProblemView = z.infer<typeof ProblemView>;

export const List = <Item extends z.ZodType>(item: Item) => z.object({ items: z.array(item) });
export const Page = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), cursor: z.string().nullable() });
export type Page<Item> = { items: Item[]; cursor: string | null };

export const CancelBody = z.strictObject({ reason: boundedText.optional() });
/** `?status=` with an empty value means no filter. */
export const optionalFilter = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === "" ? undefined : value), schema.optional());

export const PageQuery = z.strictObject({
  limit: optionalFilter(z.coerce.number().int().min(1).max(1000)),
  cursor: optionalFilter(Name),
});
export const WaitQuery = z.object({ wait: optionalFilter(z.coerce.number().min(0).max(300)).describe("Seconds") });
