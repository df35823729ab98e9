import { memo, useState } from "react";
import { formatNumber } from "../format.js";
import { escapeDeceptiveText, isPlainAscii, splitDeceptiveText } from "./reveal.js";

/** Later segments are rendered without highlighting. */
const MAX_MARKS = 300;

function HighlightedText({ text }: { text: string }) {
  const segments = splitDeceptiveText(text);
  const marked = segments.slice(0, MAX_MARKS).map(({ text, kind }, index) =>
    kind ? (
      <mark key={index} className={kind}>
        {text}
      </mark>
    ) : (
      text
    ),
  );
  const rest = segments.slice(MAX_MARKS).map(({ text }) => text);
  return (
    <bdi className="text">
      {marked}
      {rest.join("")}
    </bdi>
  );
}

/** Ends at a line break if possible, or else at a word boundary. */
const BLOCK = /.{1,4000}$|.{1,4000}\n|.{1,4000}[ ,]|.{1,4000}/gsu;
const MARKED_BLOCKS = 20;

/** Beyond ASCII, a browser takes minutes to lay out a megabyte. In blocks, it lays out only those in view. */
function Blocks({ text }: { text: string }) {
  if (text.length < 20_000 || isPlainAscii(text)) return <HighlightedText text={text} />;
  return text.match(BLOCK)?.map((block, index) => (
    <span key={index} className="block">
      {index < MARKED_BLOCKS ? (
        <HighlightedText text={block} />
      ) : (
        <bdi className="text">{escapeDeceptiveText(block)}</bdi>
      )}
    </span>
  ));
}

/** Covers any argument, but not the largest previews and results. */
const MAX_INITIAL_LENGTH = 1_100_000;

function LongText({ text }: { text: string }) {
  const [isExpanded, setExpanded] = useState(false);
  const isTruncated = !isExpanded && text.length > MAX_INITIAL_LENGTH;
  return (
    <span className="long">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a box that scrolls must be reachable by keyboard */}
      <span className="long-box" tabIndex={0}>
        <Blocks text={isTruncated ? text.slice(0, MAX_INITIAL_LENGTH) : text} />
      </span>
      <span className="long-note">
        {isTruncated ? `Showing the first ${formatNumber(MAX_INITIAL_LENGTH)} of ` : "Scroll to read all "}
        {formatNumber(text.length)} characters.{" "}
        {isTruncated && (
          <button type="button" className="link" onClick={() => setExpanded(true)}>
            Show all
          </button>
        )}
      </span>
    </span>
  );
}

/**
 * Renders untrusted text, so that it cannot hide characters or reorder adjacent text.
 * Long text scrolls in its own container, with its length shown.
 */
export const Text = memo(function Text({ children: text }: { children: string }) {
  return text.length > 4000 || text.split("\n").length > 60 ? (
    <LongText text={text} />
  ) : (
    <HighlightedText text={text} />
  );
});
