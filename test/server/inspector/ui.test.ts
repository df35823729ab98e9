import * as fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { formatMoney } from "../../../nodes/common/money.js";
import { formatDuration } from "../../../server/inspector/ui/format.js";
import { escapeDeceptiveText } from "../../../server/inspector/ui/parts/reveal.js";
import {
  formatFieldValue,
  listFormFields,
  parseFieldInput,
  setValueAtPath,
} from "../../../server/inspector/ui/request/fields.js";

test.each([
  ["a\u202Eb\u2066c", "a⟨U+202E⟩b⟨U+2066⟩c"],
  ["a\0\rb\u00a0\ud800\u{e0041}\u3164", "a⟨U+0000⟩⟨U+000D⟩b⟨U+00A0⟩⟨U+D800⟩⟨U+E0041⟩⟨U+3164⟩"],
  ["😀\ufe01", "😀⟨U+FE01⟩"],
  ["Mail <a@\u0435x.com>, now", "Mail <a@\u0435x.com⟨Cyrillic \u0435 U+0435⟩>, now"],
  ["https://g\u0131t.example", "https://g\u0131t.example⟨non-ASCII \u0131 U+0131⟩"],
  ["P\u0430ypal", "P\u0430ypal⟨Cyrillic \u0430 U+0430⟩"],
  ["a@g\u0e50\u0e50gle.com", "a@g\u0e50\u0e50gle.com⟨non-ASCII \u0e50 U+0E50⟩"],
  ["见https://a.com\u30cex.b.com。", "见https://a.com\u30cex.b.com⟨non-ASCII \u30ce U+30CE⟩。"],
  ["a@xn--pypal-4ve.com", "a@xn--pypal-4ve.com⟨punycode: may read as another name⟩"],
])("deceptive text %# is revealed", (text, expected) => expect(escapeDeceptiveText(text)).toBe(expected));

test.each([
  "Grüße, José!\r\n\tПривет",
  "👨‍👩‍👧 ❤️ 1️⃣",
  "请发给ana@example.com。",
  "iOS和Android",
  "a@example.com。OK",
  "שלום",
  "“ana@example.com”",
])("%j is unchanged", (text) => expect(escapeDeceptiveText(text)).toBe(text));

test("no control or format character survives, in any text", async () => {
  const hostile = fc.constantFrom(..."\u202e\u200b\u2067\ufeff\u00ad\x1b@.\u0430a");
  const unit = fc.oneof(hostile, fc.string({ unit: "binary", maxLength: 1 }));
  await fc.assert(
    fc.property(fc.string({ unit }), (text) => !/\p{C}/u.test(escapeDeceptiveText(text).replace(/[\t\r\n]/g, ""))),
    { seed: 1, numRuns: 500 },
  );
});

test.each([
  [1050, "usd", undefined, "10.50 USD"],
  [1050, "JPY", undefined, "1,050 JPY"],
  [1050, "kwd", undefined, "1.050 KWD"],
  [50_000, "isk", 2, "500.00 ISK"],
  [Number.MAX_SAFE_INTEGER, "eur", undefined, "90,071,992,547,409.91 EUR"],
  [7, "credits", undefined, "7 of the smallest unit of credits"],
])("%d %s is shown in the currency's own units", (amount, currency, decimals, expected) =>
  expect(formatMoney(amount, currency, decimals)).toBe(expected),
);

test("time left is never rounded up", () => {
  expect([999, 59_999, 61_000, 7_199_000, 86_399_000].map((ms) => formatDuration(ms))).toEqual([
    "0 s",
    "59 s",
    "1 min 1 s",
    "1 h 59 min",
    "23 h",
  ]);
});

test("a field whose text is unchanged keeps its exact value", async () => {
  const values = fc.dictionary(fc.string(), fc.oneof(fc.jsonValue(), fc.constant(" a\r\nb ")));
  const isRoundTrip = (field) =>
    parseFieldInput(field, formatFieldValue(field).replaceAll("\r\n", "\n")).value === field.value;
  await fc.assert(
    fc.property(values, (args) => listFormFields({}, args).every(isRoundTrip)),
    { seed: 1 },
  );
});

test("input is parsed by the field's type, or rejected", () => {
  const schema = z.object({
    n: z.number(),
    tags: z.array(z.string()),
    maybe: z.string().optional(),
    usual: z.string().default("x"),
    none: z.string().nullable(),
    inner: z.object({ on: z.boolean() }),
  });
  const values = { n: 1, tags: ["a"], maybe: "m", usual: "u", none: "n", inner: { on: true } };
  const [n, tags, maybe, usual, none, on] = listFormFields(z.toJSONSchema(schema, { io: "input" }), values);
  expect(parseFieldInput(n, " １２.5 ")).toEqual({ value: 12.5 });
  for (const input of ["1,000", "0x10", "9007199254740993"]) expect(parseFieldInput(n, input)).toHaveProperty("error");
  expect([tags, maybe, usual, none].map((field) => parseFieldInput(field, "").value)).toEqual([
    [],
    undefined,
    "",
    null,
  ]);
  expect(setValueAtPath(values, on.path, parseFieldInput(on, "false").value)).toEqual({
    ...values,
    inner: { on: false },
  });
});
