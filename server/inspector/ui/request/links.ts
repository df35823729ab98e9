// Lists the URLs in a message's HTML.
import { truncateToLine } from "../../../common/truncate.js";
import { getOwnProperty } from "../format.js";

const KINDS = { href: "link", action: "form", formaction: "form", src: "image or file", background: "image" };

/** Parses `target` as a browser does. Removes the user info, which can be mistaken for the host. */
function normalizeUrl(target: string): string {
  if (!URL.canParse(target)) return truncateToLine(target, Infinity);
  return Object.assign(new URL(target), { username: "", password: "" }).href;
}

/** One line for each URL. It starts with the URL, so that a label cannot be mistaken for one. */
export function listLinkTargets(html: string): string[] {
  // A parsed document runs and loads nothing, but the content security policy would report each of its styles.
  // A template hides its content from `querySelectorAll`, but can still be rendered.
  const inertHtml = html.replace(/(?<=<\/?)(style|template)|(?<=\s)style(?=\s*=)/gi, "x-$&");
  const elements = [...new DOMParser().parseFromString(inertHtml, "text/html").querySelectorAll("*")];
  // A form's controls can shadow its methods, so those are taken from the prototype.
  return elements.flatMap((element) =>
    [...Element.prototype.getAttributeNames.call(element)].flatMap((attribute) => {
      const kind = getOwnProperty(KINDS, attribute.replace("xlink:", ""));
      const target = Element.prototype.getAttribute.call(element, attribute) ?? "";
      if (!kind || (kind !== "link" && /^data:image\//i.test(target))) return [];
      const label = kind === "link" && truncateToLine(String(element.textContent).trim(), 80);
      return [`${normalizeUrl(target)} (${label ? `“${label}”` : kind})`];
    }),
  );
}
