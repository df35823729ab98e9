import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./database.js";

const FENCE = /^( *)(`{3,})(.*)\n([\s\S]*?)^ *\2 *$/gm;

/** Every page, by its path from the root. */
export const pages = [...readdirSync(root), ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)].filter(
  (path) => path.endsWith(".md"),
);

const read = (page: string) => readFileSync(join(root, page), "utf8").replaceAll("\r\n", "\n");

/** A page's TypeScript blocks, except those marked `fragment`. `line` is that of the opening fence. */
export function listPrograms(page: string): { page: string; line: number; code: string }[] {
  const text = read(page);
  return [...text.matchAll(FENCE)]
    .filter(([, , , info]) => /^(ts|typescript)\b(?!.*\bfragment\b)/.test(info!))
    .map((match) => ({ page, line: text.slice(0, match.index).split("\n").length, code: match[4]! }));
}

const readProse = (page: string) => read(page).replace(FENCE, "");

/** The relative targets of a page's links and images. */
export const listLinks = (page: string) =>
  [
    ...readProse(page)
      .replace(/`[^`\n]*`/g, "")
      .matchAll(/\]\(([^)\s]+)|^\[.+\]: +(\S+)|\b(?:src|href)="(.+?)"/gm),
  ]
    .map((match) => (match[1] ?? match[2] ?? match[3])!)
    .filter((target) => !/^[a-z]+:/i.test(target));

/** The anchors that GitHub generates for a page's headings. */
export const listAnchors = (page: string) =>
  [...readProse(page).matchAll(/^#+ +(.+?) *$/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
