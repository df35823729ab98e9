import { stringify } from "csv-stringify/sync";
import { escapeInvisibleCharacters } from "../../nodes/common/invisible-characters.js";

export const formatCell = (value: unknown = "") =>
  escapeInvisibleCharacters(typeof value === "string" ? value : JSON.stringify(value));

/** Escapes a leading space too: a spreadsheet may trim a cell before it evaluates it as a formula. */
export const formatCsvLines = (rows: unknown[][]) =>
  stringify(
    rows.map((row) => row.map((value) => formatCell(value).replace(/^ /, "\\u0020"))),
    { quoted: true, quoted_empty: true, escape_formulas: true, record_delimiter: "windows" },
  );

/** Starts with a byte order mark, without which Excel does not read the file as UTF-8. */
export const formatCsvHeader = (columns: string[]) => `\ufeff${formatCsvLines([columns])}`;
