import { formatCell, formatCsvHeader, formatCsvLines } from "../../common/csv.js";
import type { AuditEvent } from "../../common/schemas/audit.js";
import type { Queryable } from "../../store/db.js";
import { iterateEventPages } from "../../store/feed.js";
import { toAuditEvent } from "./feed.js";

const COLUMNS = [
  ...["id", "at", "tenant", "requestId", "threadId", "action", "seq", "type"],
  ...["version", "digest", "actor", "facts", "contentDigest", "hash"],
] as (keyof AuditEvent)[];

export const formatJsonLine = (event: AuditEvent) => `${formatCell(event)}\n`;

/** Yields one page of lines at a time. `since` and `until` are ISO times in UTC. */
export async function* exportAuditLog(
  db: Queryable,
  { format, tenant, since = "", until }: { format: "jsonl" | "csv"; tenant?: string; since?: string; until?: string },
): AsyncGenerator<string> {
  if (format === "csv") yield formatCsvHeader(COLUMNS);
  for await (const rows of iterateEventPages(db, tenant)) {
    const events = rows.map(toAuditEvent).filter(({ at }) => at >= since && (!until || at < until));
    yield format === "csv"
      ? formatCsvLines(events.map((event) => COLUMNS.map((column) => event[column])))
      : events.map(formatJsonLine).join("");
  }
}
