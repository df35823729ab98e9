import { z } from "zod";
import { parseOptions } from "../../nodes/common/options.js";
import { Name } from "../../nodes/domain/schemas.js";
import { formatDeadline, formatHeadline, truncateLine } from "./notification-text.js";
import { endpointUrlSchema, type Notifier } from "./options.js";
import { postJson } from "./post-json.js";

const SlackOptions = z.strictObject({ url: endpointUrlSchema, name: Name.default("slack"), tenant: Name.optional() });

const escapeMarkup = (text: string) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Posts a line and a link to a Slack incoming webhook whenever a reviewer is needed. */
export function slack(options: z.input<typeof SlackOptions>): Notifier {
  const { url, ...notifier } = parseOptions("slack()", SlackOptions, options);
  return {
    ...notifier,
    forReviewers: true,
    send({ type, data }, { signal }) {
      const heading = `${formatHeadline(type.replace("request.", ""), data)}: ${truncateLine(data.title ?? data.action)}`;
      const deadlineText = data.status === "pending" ? `, by ${formatDeadline(data.expiresAt)}` : "";
      const link = data.url ? `<${escapeMarkup(data.url)}|Open the request>` : `Request ${data.id}`;
      // An agent wrote the title. As `plain_text` it cannot contain mentions or links.
      const blocks = [
        { type: "section", text: { type: "plain_text", text: escapeMarkup(heading), emoji: false } },
        { type: "section", text: { type: "mrkdwn", text: `${link} (version ${data.version}${deadlineText})` } },
      ];
      return postJson(
        url,
        JSON.stringify({ text: escapeMarkup(heading), mrkdwn: false, blocks, unfurl_links: false }),
        {},
        signal,
      );
    },
  };
}
