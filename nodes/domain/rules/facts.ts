// Extracts the values that rules compare. Each function returns `undefined` for a missing or invalid value.
import { z } from "zod";
import { normalizeAddress } from "../../common/email-address.js";
import { isPlainObject } from "../../common/json.js";
import { functionSchema } from "../../common/options.js";
import type { PolicyInput } from "../policy.js";

type ValueReader = (call: PolicyInput) => unknown;

const createPathReader =
  (path: string): ValueReader =>
  ({ args }) =>
    path.split(".").reduce((parent, key) => (Object.hasOwn(Object(parent), key) ? parent[key] : undefined), args);

/** The source of a value: an argument's name or dotted path, such as `"order.total"`, or a function of the call. */
export const sourceSchema = z
  .union([z.string().trim().min(1), functionSchema<ValueReader>()])
  .transform((input) => (typeof input === "string" ? createPathReader(input) : input));

export const currencyCode = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z]{3}$/, "expected a code such as usd");

/** Rejects a negative number, which would pass every limit and refill a budget. */
export const parseQuantity = (value: unknown) =>
  typeof value === "number" && Number.isFinite(value) && value >= 0 ? value : undefined;

/** Returns `undefined` for an amount in another currency, which is not comparable with the limit. */
export function readAmount(
  call: PolicyInput,
  read: ValueReader = createPathReader("amount"),
  currency?: string,
): number | undefined {
  const comparable = !currency || currencyCode.safeParse(call.args?.currency).data === currency;
  return comparable ? parseQuantity(read(call)) : undefined;
}

/** Counts the rows in the preview, including those changed through foreign keys. */
export function countRows({ preview }: PolicyInput): unknown {
  const parts = [preview, ...(Array.isArray(preview?.related) ? preview.related : [])];
  return parts.reduce((sum, part) => sum + (parseQuantity(part?.count) ?? Number.NaN), 0);
}

/** `set` as an object of new values, or a list of the fields' names. */
export function listChangedFields(
  call: PolicyInput,
  read: ValueReader = createPathReader("set"),
): string[] | undefined {
  const value = read(call);
  const names = isPlainObject(value) ? Object.keys(value) : [value].flat();
  return names.length && names.every((name) => typeof name === "string") ? names : undefined;
}

const readRecipients: ValueReader = ({ args }) => [args?.to, args?.cc, args?.bcc];
const NAMED_ADDRESS = /^[\p{L}\p{M}\p{N} .'’-]*<([^<>]*)>$/u;

/** The domain of each recipient, with `undefined` for one that is not a plain address. */
export function listRecipientDomains(call: PolicyInput, read: ValueReader = readRecipients): (string | undefined)[] {
  const entries = [read(call)].flat(2).filter((entry) => entry !== undefined && entry !== null && entry !== "");
  if (!entries.length) return [undefined];
  return entries
    .flatMap((entry) => (typeof entry === "string" ? entry.split(/[,;]/) : ""))
    .map((entry) => normalizeAddress(NAMED_ADDRESS.exec(entry.trim())?.[1] ?? entry.trim())?.split("@")[1]);
}
