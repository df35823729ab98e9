import * as fc from "fast-check";
import { expect, test } from "vitest";
import { escapeInvisibleCharacters } from "../../../nodes/common/invisible-characters.js";
import { formatJsonLines, formatTable } from "../../../server/cli/terminal.js";

test.for([
  ["\x1b[2J\r\n\t\b\x7f\x9b", "\\u001b[2J\\u000d\\u000a\\u0009\\u0008\\u007f\\u009b"],
  ["a\u202eb\u2066\u061c", "a\\u202eb\\u2066\\u061c"],
  ["\u200b\ufeff\u00ad\u3164\ufe0f\u2800\u00a0\u2028", "\\u200b\\ufeff\\u00ad\\u3164\\ufe0f\\u2800\\u00a0\\u2028"],
  ["\u{e0041}\ud800", "\\udb40\\udc41\\ud800"],
  ["Zoë 東京 مرحبا 😀", "Zoë 東京 مرحبا 😀"],
])("text is shown as %$", ([text, shown]) => {
  expect(escapeInvisibleCharacters(text!)).toBe(shown);
});

test("JSON keeps its value when it is made visible", async () => {
  const roundTrip = (value: unknown) =>
    JSON.stringify(JSON.parse(formatJsonLines(value).map(escapeInvisibleCharacters).join("\n")));
  await fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "binary" }), (value) => roundTrip(value) === JSON.stringify(value)),
    { seed: 1 },
  );
});

test("a cell cannot start a row of its own, or push its column out of line", () => {
  expect(
    formatTable([
      ["a\nb", "1"],
      ["c", "2"],
    ]),
  ).toEqual(["a\\u000ab  1", "c         2"]);
});
