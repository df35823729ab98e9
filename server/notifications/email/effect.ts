// A call's effect as labelled lines of text.

import { isPlainObject } from "../../../nodes/common/json.js";
import { formatMoney } from "../../../nodes/common/money.js";
import { type Display, EffectView } from "../../../nodes/domain/display.js";
import { isQuestion } from "../../../nodes/domain/question.js";
import type { RequestView } from "../../common/schemas/requests.js";

export type Row = [label: string, value: string];

/** Above these limits a notification is unreadable on a phone, so it is truncated. */
const LIMIT = { characters: 10_000, rows: 100, truncatedValue: 300 };

const toJson = (value: unknown) => JSON.stringify(value ?? null);
const isWordList = (value: unknown) =>
  Array.isArray(value) && value.length > 0 && value.every((item) => typeof item === "string" && /^[^\s,]+$/.test(item));

function formatValue(value: unknown): string {
  if (typeof value === "string") return value || '""';
  if (isWordList(value)) return (value as string[]).join(", ");
  return toJson(value).length > 60 ? JSON.stringify(value, null, 1) : toJson(value);
}

const toRows = (fields: object): Row[] =>
  Object.entries(fields).flatMap(([label, value]): Row[] => (value === undefined ? [] : [[label, formatValue(value)]]));

function toViewRows(view: EffectView): Row[] {
  if (view.kind === "purchase") {
    const formatAmount = (amount: number) => formatMoney(amount, view.currency, view.decimals);
    const items = view.items.map(({ name, quantity = 1, amount }) => `${quantity} × ${name}: ${formatAmount(amount)}`);
    return toRows({
      items: items.join("\n"),
      total: formatAmount(view.total),
      seller: view.seller,
      account: view.account,
    });
  }
  if (view.kind === "change") {
    const changes = view.records.map(({ id, fields }): Row => {
      const lines = fields.map((field) => `${field.name}: ${toJson(field.old)} → ${toJson(field.new)}`);
      return [`${view.of} ${id}`, lines.join("\n")];
    });
    return [...changes, ...toRows({ consequences: view.consequences?.join("\n") })];
  }
  if (view.kind === "deletion") {
    const related = view.related?.map(({ of, count, effect }) => `${count} in ${of}: ${effect}`).join("\n");
    return toRows({ [`delete ${view.ids.length} from ${view.of}`]: view.ids, related: related || undefined });
  }
  return toRows({ ...view, kind: undefined });
}

export interface Effect {
  sections: { heading: string; rows: Row[] }[];
  /** Set if the sections omit part of the request. */
  omissionReason?: string;
}

/** Lists the display's rows, then the argument and preview rows that do not duplicate them. */
export function summarizeEffect({ args, preview, hidden, ...request }: RequestView): Effect {
  if (isQuestion(request)) {
    const sections = [{ heading: "Question", rows: toRows({ question: args.question }) }];
    return { sections, omissionReason: "It cannot be answered from this message." };
  }
  const { view, facts } = (request.display ?? {}) as Display;
  const parsedView = EffectView.safeParse(view).data;
  const displayRows = [
    ...(parsedView ? toViewRows(parsedView) : toRows({ view })),
    ...toRows(isPlainObject(facts) ? facts : { facts }),
  ];
  const displayed = new Set(displayRows.map(toJson));
  const toRemainingRows = (fields: object) => toRows(fields).filter((row) => !displayed.has(toJson(row)));
  const sections = [
    { heading: "Effect", rows: displayRows },
    { heading: "Arguments", rows: toRemainingRows(args) },
    { heading: "As things stand", rows: toRemainingRows(isPlainObject(preview) ? preview : { preview }) },
  ].filter(({ rows }) => rows.length);

  const allRows = sections.flatMap(({ rows }) => rows);
  if (allRows.length > LIMIT.rows || allRows.flat().reduce((sum, text) => sum + text.length, 0) > LIMIT.characters) {
    const truncateText = (text: string) =>
      text.length > LIMIT.truncatedValue ? `${text.slice(0, LIMIT.truncatedValue)}…` : text;
    const truncateSection = ({ heading, rows }: Effect["sections"][number]) => ({
      heading,
      rows: rows.slice(0, 10).map(([label, value]): Row => [truncateText(label), truncateText(value)]),
    });
    return { sections: sections.map(truncateSection), omissionReason: "It is too long to show whole in a message." };
  }
  if (hidden.length) return { sections, omissionReason: "Sensitive content is left out of this message." };
  const attachmentCount = parsedView?.kind === "message" && parsedView.attachments?.length;
  return { sections, omissionReason: attachmentCount ? "Its attachments are not in this message." : undefined };
}
