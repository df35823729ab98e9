import { memo, type ReactNode } from "react";
import { isRecord } from "../format.js";
import { Text } from "./text.js";
import { Timestamp } from "./time.js";

export const PropertyList = ({ children, className = "" }: { children: ReactNode; className?: string }) => (
  <dl className={`facts ${className}`}>{children}</dl>
);

/** One row of a `PropertyList`. Omitted if it has no content. */
export function Property({ label, hint, children }: { label: string; hint?: string; children: ReactNode }) {
  if (children === undefined || children === false) return null;
  return (
    <div>
      <dt>
        <Text>{label}</Text>
        {hint && (
          <small>
            <Text>{hint}</Text>
          </small>
        )}
      </dt>
      <dd>{typeof children === "string" ? <Text>{children}</Text> : children}</dd>
    </div>
  );
}

/** A string is quoted if it resembles another type, or has leading or trailing whitespace. */
const isAmbiguous = (text: string) => /^$|^\s|[ \t]$|^(true|false|null|-?[\d.]+|\[\]|\{\}|".*")$/.test(text);

const isZonedTime = (text: string) =>
  /^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/.test(text) && !Number.isNaN(Date.parse(text));

/** Whether `value` has more than `maxSize` nodes, counting a string by its rendered lines. Returns early. */
function exceedsSize(value: unknown, maxSize: number): boolean {
  const parts = [value];
  let lineCount = 0;
  for (const part of parts) {
    const inner = typeof part === "object" && part !== null ? Object.values(part) : [];
    if (typeof part === "string") lineCount += Math.min(part.length, 4000) / 80;
    if (parts.length + inner.length + lineCount > maxSize) return true;
    parts.push(...inner);
  }
  return false;
}

/** Such a value is rendered as JSON: one string is much faster to lay out than thousands of rows. */
export const isHuge = (value: unknown) => exceedsSize(value, 500);

const MAX_DEPTH = 3;

/** Renders any JSON value in full. */
export const Value = memo(function Value({ of: value, depth = 0 }: { of: unknown; depth?: number }): ReactNode {
  if (value === undefined) return <span className="muted">not set</span>;
  if (typeof value === "string") {
    return (
      <div className={isAmbiguous(value) && value.length < 1000 ? "value quoted" : "value"}>
        <Text>{value}</Text>
        {isZonedTime(value) && (
          <small>
            <Timestamp full at={value} />
          </small>
        )}
      </div>
    );
  }
  if (typeof value !== "object" || !value || !Object.keys(value).length) {
    return <code className="literal">{JSON.stringify(value)}</code>;
  }
  if (depth >= MAX_DEPTH || isHuge(value)) {
    return (
      <div className="json">
        <Text>{JSON.stringify(value, null, exceedsSize(value, 20_000) ? 0 : 2)}</Text>
      </div>
    );
  }
  if (isRecord(value)) {
    return (
      <PropertyList className={depth ? "nested" : ""}>
        {Object.entries(value).map(([name, inner]) => (
          <Property key={name} label={name}>
            <Value of={inner} depth={depth + 1} />
          </Property>
        ))}
      </PropertyList>
    );
  }
  return (
    <ol className="items">
      {Object.values(value).map((item, index) => (
        <li key={index}>
          <Value of={item} depth={depth + 1} />
        </li>
      ))}
    </ol>
  );
});
