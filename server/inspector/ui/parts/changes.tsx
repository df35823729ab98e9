import { diffWordsWithSpace } from "diff";
import { ArrowRight } from "lucide-react";
import { useMemo } from "react";
import { formatCount, getOwnProperty, isRecord } from "../format.js";
import { Text } from "./text.js";
import { Property, PropertyList, Value } from "./value.js";

export interface Change {
  name: string;
  old?: unknown;
  new?: unknown;
}

const isRecordArray = (value: unknown) => Array.isArray(value) && value.every(isRecord);

/** The differences between two JSON values, each with its path. */
export function diffValues(old: unknown, next: unknown, name = ""): Change[] {
  if (!(isRecord(old) && isRecord(next)) && !(isRecordArray(old) && isRecordArray(next))) {
    return JSON.stringify(old) === JSON.stringify(next) ? [] : [{ name, old, new: next }];
  }
  return Object.keys({ ...(old as object), ...(next as object) }).flatMap((key) =>
    diffValues(getOwnProperty(old, key), getOwnProperty(next, key), name ? `${name}.${key}` : key),
  );
}

/** A word diff of two long strings, within limits that keep it fast and readable. */
function diffWords(old: unknown, next: unknown) {
  if (typeof old !== "string" || typeof next !== "string") return undefined;
  const length = old.length + next.length;
  return length > 160 && length < 40_000 ? diffWordsWithSpace(old, next, { maxEditLength: 200 }) : undefined;
}

function ValueDiff({ old, next }: { old: unknown; next: unknown }) {
  const parts = useMemo(() => diffWords(old, next), [old, next]);
  if (parts) {
    return parts.map(({ value, added, removed }, index) => {
      const Tag = added ? "ins" : removed ? "del" : "span";
      return (
        <Tag key={index}>
          <Text>{value}</Text>
        </Tag>
      );
    });
  }
  return (
    <div className="old-new">
      {old !== undefined && (
        <>
          <del>
            <Value of={old} depth={1} />
          </del>
          <ArrowRight role="img" aria-label="becomes" />
        </>
      )}
      <ins>
        <Value of={next} depth={1} />
      </ins>
    </div>
  );
}

/** The lengths of the common prefix and suffix of two strings, minus some context. */
function measureCommonAffixes(old: string, next: string) {
  const maxLength = Math.min(old.length, next.length);
  let [head, tail] = [0, 0];
  while (head < maxLength && old[head] === next[head]) head++;
  while (head + tail < maxLength && old.at(-1 - tail) === next.at(-1 - tail)) tail++;
  const getSkippedLength = (length: number) => (length > 2000 ? length - 200 : 0);
  // 1 if `index` is inside a surrogate pair.
  const getPairOffset = (index: number) => Number((old.codePointAt(index - 1) ?? 0) > 0xffff);
  return [
    getSkippedLength(head) - getPairOffset(getSkippedLength(head)),
    getSkippedLength(tail) - getPairOffset(old.length - getSkippedLength(tail)),
  ] as const;
}

/** Collapses the unchanged prefix and suffix, so that a small change in a long string is visible. */
function Difference({ old, next }: { old: unknown; next: unknown }) {
  if (typeof old !== "string" || typeof next !== "string") return <ValueDiff old={old} next={next} />;
  const [head, tail] = measureCommonAffixes(old, next);
  const renderUnchanged = (length: number) => length > 0 && <small>{formatCount(length, "character")} unchanged</small>;
  return (
    <>
      {renderUnchanged(head)}
      <ValueDiff old={old.slice(head, old.length - tail)} next={next.slice(head, next.length - tail)} />
      {renderUnchanged(tail)}
    </>
  );
}

const MAX_ROWS = 200;

export function Changes({ changes }: { changes: Change[] }) {
  return (
    <PropertyList>
      {changes.slice(0, MAX_ROWS).map((change, index) => (
        <Property key={index} label={change.name}>
          <Difference old={change.old} next={change.new} />
        </Property>
      ))}
      <Property label="Further changes">{changes.length > MAX_ROWS && <Value of={changes.slice(MAX_ROWS)} />}</Property>
    </PropertyList>
  );
}
