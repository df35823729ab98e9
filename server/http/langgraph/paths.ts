import type { Context } from "hono";

export const PREFIX = "/langgraph";

/** Reads a list parameter, which clients repeat, separate by commas, or send as a JSON array. */
export function getQueryList(c: Context, name: string): string[] | undefined {
  const items = c.req.queries(name)?.flatMap((text) => text.match(/[^\s"[\],]+/g) ?? []);
  return items?.length ? items : undefined;
}
