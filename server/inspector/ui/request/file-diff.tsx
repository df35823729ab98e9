import { useState } from "react";
import { formatCount, formatNumber } from "../format.js";
import { Text } from "../parts/text.js";
import type { View } from "./view.js";

const LINE_PAGE_SIZE = 500;

export function FileDiff({ view: { path, diff } }: { view: View<"file"> }) {
  const [visibleCount, setVisibleCount] = useState(LINE_PAGE_SIZE);
  const lines = diff ? diff.split("\n") : [];
  const countLines = (sign: string) => lines.filter((line) => line.startsWith(sign)).length;
  return (
    <>
      <h3>
        <Text>{path}</Text>
      </h3>
      <p className="muted">
        {formatCount(countLines("+"), "line")} added, {formatNumber(countLines("-"))} removed
      </p>
      <div className="json file-diff">
        {lines.slice(0, visibleCount).map((line, index) => {
          const Tag = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "div";
          return (
            <Tag key={index}>
              <Text>{line}</Text>
            </Tag>
          );
        })}
      </div>
      {lines.length > visibleCount && (
        <button type="button" className="more" onClick={() => setVisibleCount(visibleCount * 4)}>
          Showing {formatNumber(visibleCount)} of {formatCount(lines.length, "line")}. Show more
        </button>
      )}
    </>
  );
}
