import type { Command } from "commander";
import type { CommentList, CommentView } from "../common/schemas/comments.js";
import { addRemoteCommand, type RemoteFlags, requestApi } from "./remote.js";
import { printResult } from "./terminal.js";

/** The text is printed as JSON, so that its lines cannot spoof another comment. */
function formatComment({ at, by, text, mentions }: CommentView) {
  const mentioned = mentions.length ? ` (to ${mentions.join(", ")})` : "";
  return `${at} ${by}${mentioned}: ${text === undefined ? "(erased or redacted)" : JSON.stringify(text)}`;
}

export function registerCommentCommands(requests: Command, getRequestPath: (id: string) => string) {
  addRemoteCommand(requests, "comments <id>", "List the approvers' comments").action(
    async (id: string, flags: RemoteFlags) => {
      const list = await requestApi<CommentList>(flags, `${getRequestPath(id)}/comments`);
      printResult(flags, list, list.items.length ? list.items.map(formatComment) : ["There are no comments."]);
    },
  );

  addRemoteCommand(requests, "comment <id>", "Add a comment that the agent never reads")
    .requiredOption("--text <text>", "the comment; @name notifies that approver")
    .action(async (id: string, flags: RemoteFlags & { text: string }) => {
      const comment = await requestApi<CommentView>(flags, `${getRequestPath(id)}/comments`, { text: flags.text });
      printResult(flags, comment, [formatComment(comment)]);
    });
}
