// What the edit form adds to a field: amounts in the currency's units, and errors that are worded for a reviewer.
import { formatMoney, getIsoDecimals } from "../../../../nodes/common/money.js";
import type { RequestView } from "../../../common/schemas/requests.js";
import { capitalizeText, formatCount, humanizeName } from "../format.js";
import type { Change } from "../parts/changes.js";
import { type Field, formatFieldValue, parseFieldInput } from "./fields.js";
import { parseEffectView } from "./view.js";

/** With `unit`, the value is an integer in the currency's smallest unit, and the text is in its main unit. */
export type EditField = Field & { unit?: { currency: string; decimals: number } };

/** A field is an amount if it is named like one, and the purchase view displays its value as one. */
export function addCurrencyUnit(field: Field, request: RequestView): EditField {
  const view = parseEffectView(request);
  if (view?.kind !== "purchase" || field.kind !== "number" || !field.value) return field;
  const decimals = view.decimals ?? getIsoDecimals(view.currency);
  const isAmount =
    /\b(amount|cents|total|price)\b/.test(humanizeName(field.path.at(-1) ?? "")) &&
    Number.isSafeInteger(field.value) &&
    [view.total, ...view.items.map(({ amount }) => amount)].includes(field.value as number);
  if (!isAmount || decimals === undefined || decimals < 0 || decimals > 20) return field;
  return { ...field, hint: undefined, unit: { currency: view.currency.toUpperCase(), decimals } };
}

/** An amount's label omits "cents", which would suggest the wrong unit. */
export function getFieldLabel({ path, unit }: EditField) {
  if (!unit) return path.join(".");
  const name = humanizeName(path.join(" "))
    .replace(/\b(in )?cents\b/, "")
    .trim();
  return `${name || "amount"} in ${unit.currency}`;
}

/** Shows a change to an amount in the unit that it was typed in. */
export function formatAmountChange(change: Change, fields: EditField[]): Change {
  const field = fields.find(({ path }) => path.join(".") === change.name);
  if (!field?.unit) return change;
  const { currency, decimals } = field.unit;
  const [old, next] = [change.old, change.new].map((value) =>
    typeof value === "number" ? formatMoney(value, currency, decimals) : value,
  );
  return { name: getFieldLabel(field), old, new: next };
}

const formatAmount = (amount: unknown, decimals: number) =>
  new Intl.NumberFormat("en", { minimumFractionDigits: decimals, useGrouping: false }).format(
    `${amount}e-${decimals}` as Intl.StringNumericLiteral,
  );

export const formatEditText = (field: EditField) =>
  field.unit ? formatAmount(field.value, field.unit.decimals) : formatFieldValue(field);

export function parseEditText(field: EditField, text: string): ReturnType<typeof parseFieldInput> {
  if (!field.unit || !text.trim()) return parseFieldInput(field, text);
  const { currency, decimals } = field.unit;
  const digits = text.normalize("NFKC").trim();
  if (!/^[+-]?(\d+\.?\d*|\.\d+)$/.test(digits)) {
    return { error: `Use digits, and a point for decimals: ${formatAmount(125_050, decimals)}` };
  }
  // The exponent shifts the decimal point exactly, which a multiplication would not.
  const value = Number(`${digits}e${decimals}`);
  if (!Number.isInteger(value)) return { error: `An amount in ${currency} has ${formatCount(decimals, "decimal")}.` };
  return Number.isSafeInteger(value) ? { value } : { error: "That is too large to be exact." };
}

const COMPARISONS: Record<string, string> = { ">": "more than", ">=": "at least", "<": "less than", "<=": "at most" };

function rewordIssue(message: string, { unit }: EditField) {
  if (/received (undefined|null)/.test(message)) return "Enter a value.";
  if (/expected int\b|Expected "integer"/i.test(message)) return "Enter a whole number, without decimals.";
  const [, operator = "", limit, noun] = /^Too \w+: expected .* ([<>]=?)(-?[\d.]+)( \w+)?$/.exec(message) ?? [];
  if (!limit) return `${capitalizeText(message.replace(/^Invalid input: /, ""))}.`;
  const quantity = unit ? `${formatAmount(limit, unit.decimals)} ${unit.currency}` : limit + (noun ?? "");
  return `Enter ${COMPARISONS[operator]} ${quantity}.`;
}

/** Assigns the issues in the detail of `invalid_arguments`, which are `path: message` pairs, to their fields. */
export function assignIssues(detail: string, fields: EditField[]) {
  const errors = new Map<EditField, string>();
  let isComplete = true;
  for (const issue of detail.replace(/\.$/, "").split("; ")) {
    const [, path, message = ""] = /^(.+?): (.*)$/s.exec(issue) ?? [];
    const field = fields.find((candidate) => `${path}.`.startsWith(`${candidate.path.join(".")}.`));
    if (field) errors.set(field, rewordIssue(message, field));
    else isComplete = false;
  }
  return { errors, isComplete };
}
