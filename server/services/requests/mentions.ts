import type { User } from "../../../nodes/domain/schemas.js";

/** `@name` or `@name@example.com` at the start of a word, without trailing punctuation. */
const MENTION = /(?<![\p{L}\p{N}_@./])@([\p{L}\p{N}_](?:[\p{L}\p{N}_.+@|:/-]*[\p{L}\p{N}_])?)/gu;

export const listMentionedNames = (text: string) => [...new Set(text.matchAll(MENTION).map(([, name = ""]) => name))];

/** Matches an id, an email address, or the part before its `@`, in any letter case. An ambiguous name matches nobody. */
export function resolveMention(name: string, users: User[]): string[] {
  if (users.some(({ id }) => id === name)) return [name];
  const matchesName = (alias?: string | null) =>
    [alias, alias?.split("@")[0]].some((form) => form?.toLowerCase() === name.toLowerCase());
  const matches = users.filter(({ id, email }) => matchesName(id) || matchesName(email));
  const ids = new Set(matches.map(({ id, person }) => (matches.some((user) => user.id === person) && person) || id));
  return ids.size === 1 ? [...ids] : [];
}
