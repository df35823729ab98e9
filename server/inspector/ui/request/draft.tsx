// Text that the user has typed on a request's page and not yet submitted.
import { createContext, use, useState } from "react";
import type { User } from "../../../../nodes/domain/schemas.js";
import type { ActionView } from "../../../common/schemas/inspector.js";
import type { RequestView } from "../../../common/schemas/requests.js";
import { useCurrentUser } from "../api.js";
import { getOwnProperty } from "../format.js";
import { GuardedButton } from "../parts/guard.js";
import { Card } from "../parts/layout.js";
import { Property, PropertyList } from "../parts/value.js";

/** `argument` is set for an edit, and names the top-level argument. */
type Entry = { label: string; text: string; argument?: string };

const KEY_PREFIX = "countersign draft ";
const getUserPrefix = (user?: User) => KEY_PREFIX + JSON.stringify([user?.tenant, user?.id]);

/** Complete drafts. `sessionStorage` has only their non-sensitive entries. */
const memoryDrafts = new Map<string, Entry[]>();

/** Storage can be disabled or full. The draft then lasts until a reload. */
function tryStorage<Result>(access: (storage: Storage) => Result) {
  try {
    return access(sessionStorage);
  } catch {
    return undefined;
  }
}

export const deleteOtherUsersDrafts = (user: User) =>
  tryStorage((storage) => {
    for (const key of Object.keys(storage)) {
      if (key.startsWith(KEY_PREFIX) && !key.startsWith(getUserPrefix(user))) storage.removeItem(key);
    }
  });

const listLeafTexts = (value: unknown): string[] =>
  typeof value === "object" ? Object.values(value ?? {}).flatMap(listLeafTexts) : value ? [String(value)] : [];

/** Omits edits of an argument that is or contains a sensitive field, and any text that quotes such a value. */
function omitSensitiveEntries(entries: Entry[], { args, input }: RequestView, { sensitive }: ActionView) {
  const names = sensitive.map((path) => path.split(".")[0] as string);
  if (names.includes("*")) return [];
  const secrets = [
    ...names.flatMap((name) => listLeafTexts([getOwnProperty(args, name), getOwnProperty(input, name)])),
    ...entries.filter(({ argument }) => argument && names.includes(argument)).map(({ text }) => text),
  ];
  return entries.filter(({ text }) => !secrets.some((secret) => text.includes(secret)));
}

export function useRequestDraft(request: RequestView, action: ActionView | undefined) {
  const key = getUserPrefix(useCurrentUser().data) + request.id;
  const [entries, setEntries] = useState<Entry[]>(
    () => memoryDrafts.get(key) ?? tryStorage((storage) => JSON.parse(storage.getItem(key) ?? "[]")) ?? [],
  );
  function saveEntries(next: Entry[]) {
    setEntries(next);
    memoryDrafts.set(key, next);
    const storable = action ? omitSensitiveEntries(next, request, action) : [];
    tryStorage((storage) => {
      storage.removeItem(key);
      if (storable.length) storage.setItem(key, JSON.stringify(storable));
    });
  }
  return {
    entries,
    /** The props of a control. Only text that differs from `initialText` is kept. */
    bind(label: string, { argument, initialText = "" }: { argument?: string; initialText?: string } = {}) {
      const current = entries.find((entry) => entry.label === label && entry.argument === argument);
      return {
        value: current?.text ?? initialText,
        onChange({ target: { value: text } }: { target: { value: string } }) {
          const others = entries.filter((entry) => entry !== current);
          saveEntries(text === initialText ? others : [...others, { label, text, argument }]);
        },
      };
    },
    clear: (matches: (entry: Entry) => boolean = () => true) => saveEntries(entries.filter((entry) => !matches(entry))),
  };
}

type Draft = ReturnType<typeof useRequestDraft>;
export const DraftContext = createContext<Draft | undefined>(undefined);
export const useDraft = () => use(DraftContext) as Draft;

/** Shows the draft while its form is closed, which it may be for good after a colleague's decision. */
export function DraftCard({ request: { can } }: { request: RequestView }) {
  const { entries, clear } = useDraft();
  return (
    entries.length > 0 && (
      <Card title="Your unsent draft" className="attention">
        {can.decide && <p className="muted">Open its form to continue. An approval does not include it.</p>}
        <PropertyList>
          {entries.map(({ label, text, argument }) => (
            <Property key={`${argument} ${label}`} label={label}>
              {text}
            </Property>
          ))}
        </PropertyList>
        <div>
          <GuardedButton onPress={() => clear()}>Discard draft</GuardedButton>
        </div>
      </Card>
    )
  );
}
