import * as Tabs from "@radix-ui/react-tabs";
import { Paperclip } from "lucide-react";
import { useMemo } from "react";
import { formatCount } from "../format.js";
import { Alert } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { isHuge, Property, PropertyList } from "../parts/value.js";
import { listLinkTargets } from "./links.js";
import type { View } from "./view.js";

const Addresses = ({ label, list = [] }: { label: string; list?: string[] }) =>
  list.length > 0 && (
    <Property label={list.length > 3 ? `${label} (${list.length})` : label}>
      {isHuge(list) ? (
        list.join(", ")
      ) : (
        <ul className="chips">
          {list.map((address, index) => (
            <li key={index}>
              <Text>{address}</Text>
            </li>
          ))}
        </ul>
      )}
    </Property>
  );

/** Parse time is quadratic in nesting depth. */
const MAX_TAGS = 5000;

function Html({ html, src }: { html: string; src: string }) {
  const targets = useMemo(() => (html.split(/<[a-z]/i).length > MAX_TAGS ? undefined : listLinkTargets(html)), [html]);
  const source = <Text>{html}</Text>;
  if (!targets) {
    return (
      <>
        <Alert tone="warn">Its HTML has too many tags to draw, or to list its links. This is its source.</Alert>
        <div className="json">{source}</div>
      </>
    );
  }
  return (
    <Tabs.Root defaultValue="shown" className="stack">
      <Tabs.List className="tabs" aria-label="HTML body">
        <Tabs.Trigger value="shown">HTML</Tabs.Trigger>
        <Tabs.Trigger value="source">Source</Tabs.Trigger>
      </Tabs.List>
      <Tabs.Content value="shown">
        <iframe key={src} className="mail" title="The message as HTML" sandbox="" src={src} />
        <small>The frame scrolls. It runs no script and loads no remote image, and HTML can hide words.</small>
      </Tabs.Content>
      <Tabs.Content value="source" className="json">
        {source}
      </Tabs.Content>
      {targets.length > 0 && (
        <div>
          <h3>Where its links really lead</h3>
          <Text>{targets.join("\n\n")}</Text>
        </div>
      )}
    </Tabs.Root>
  );
}

/** `htmlUrl` serves this version's HTML, sandboxed. */
export function Message({ view, htmlUrl }: { view: View<"message">; htmlUrl: string }) {
  const { from, to, cc, bcc, replyTo, subject, text, html, attachments = [] } = view;
  return (
    <>
      <PropertyList className="envelope">
        <Property label="From">{from}</Property>
        <Addresses label="To" list={to} />
        <Addresses label="Cc" list={cc} />
        <Addresses label="Bcc" list={bcc} />
        <Property label="Reply to">{replyTo}</Property>
        <Property label="Subject">
          {subject !== undefined && (
            <strong>
              <Text>{subject}</Text>
            </strong>
          )}
        </Property>
      </PropertyList>
      {html !== undefined && <Html html={html} src={htmlUrl} />}
      {text !== undefined && (
        <div className="letter">
          {html !== undefined && <h3>As plain text</h3>}
          <Text>{text}</Text>
        </div>
      )}
      {attachments.length > 0 && (
        <ul className="attachments" aria-label="Attachments">
          {attachments.map(({ name, size, sha256 }, index) => (
            <li key={index}>
              <Paperclip />
              <span>
                <Text>{name}</Text> <span className="muted">{formatCount(size, "byte")}</span>
                <small>
                  SHA-256 <Text>{sha256}</Text>
                </small>
              </span>
            </li>
          ))}
        </ul>
      )}
    </>
  );
}
