/** Converts `text` to one line, ending in an ellipsis if it exceeds `maxLength`. */
export function truncateToLine(text: string, maxLength: number): string {
  const line = text.slice(0, maxLength).replace(/\p{Cs}$/u, "");
  return line.replace(/[\t\r\n]+/g, " ") + (line.length < text.length ? "…" : "");
}
