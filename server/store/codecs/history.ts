// The stored forms of versions and audit events. Their keys equal the hashed keys in nodes/domain/request.ts.
import type { RequestEvent, Version } from "../../../nodes/domain/request.js";
import { defineCodec, defineTextCodec, defineVerbatimField } from "./codec.js";

const versionFields = defineCodec<Version>({
  number: "number",
  cause: "cause",
  editedBy: "editedBy",
  action: "action",
  actionVersion: "actionVersion",
  tier: "tier",
  args: defineVerbatimField("args"),
  input: defineVerbatimField("input"),
  preview: defineVerbatimField("preview"),
  display: defineVerbatimField("display"),
  ruling: defineVerbatimField("ruling"),
  editable: "editable",
  sensitive: "sensitive",
  context: defineVerbatimField("context"),
  earlierDenial: defineVerbatimField("earlierDenial"),
  createdAt: "createdAt",
  expiresAt: "expiresAt",
});
export const versionCodec = defineTextCodec(versionFields);

/** An event of a request or of an operation. */
type AuditEvent<Type extends string = string> = Omit<RequestEvent, "type"> & { type: Type };

const eventFields = defineCodec<Omit<AuditEvent, "content">>({
  seq: "seq",
  at: "at",
  type: "type",
  version: "version",
  digest: "digest",
  actor: "actor",
  facts: defineVerbatimField("facts"),
  contentDigest: "contentDigest",
  hash: "hash",
});
const eventBodyCodec = defineTextCodec(eventFields);

/** `content` has its own column so that it can be erased. */
export type EventRow = { body: string; content: string | null };

export const encodeEvent = (event: AuditEvent): EventRow => ({
  body: eventBodyCodec.encode(event),
  content: event.content ? JSON.stringify(event.content) : null,
});

export const decodeEvent = <Type extends string = RequestEvent["type"]>({ body, content }: EventRow) =>
  ({ ...eventBodyCodec.decode(body), content: content === null ? undefined : JSON.parse(content) }) as AuditEvent<Type>;

/** Returns `body`. Throws if it has a key that decoding would drop, which a recomputed hash would not cover. */
export function assertKnownKeys(kind: "version" | "event", body: string): string {
  const { storedKeys } = kind === "version" ? versionFields : eventFields;
  const unknownKey = Object.keys(JSON.parse(body)).find((key) => !storedKeys.has(key));
  if (unknownKey !== undefined) throw new Error(`The stored ${kind} has the unknown key ${unknownKey}.`);
  return body;
}
