// What a search can match. The index selects candidates, and `matchesSearch` applies redaction to each.
import { omitPaths } from "../../../nodes/common/redaction/paths.js";
import { listScalars } from "../../../nodes/common/redaction/text.js";
import { mayDecide } from "../../../nodes/domain/quorum.js";
import type { ApprovalRequest, Version } from "../../../nodes/domain/request.js";
import type { User } from "../../../nodes/domain/schemas.js";
import { RequestRedactor, type Secret } from "../../../nodes/domain/secrets.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { foldText } from "../../store/search-terms.js";

const MAX_VALUE_LENGTH = 2048;

/** One line for each value, so that no match spans two values. */
function buildSearchText(request: ApprovalRequest, content: Pick<Version, "args" | "input" | "display">): string {
  const { id, threadId, action, subject, requester } = request;
  const { args, input, display } = content;
  const values = listScalars([id, toPublicThreadId(threadId), action, subject, requester, display?.title, args, input]);
  return [...new Set(values.map((value) => foldText(value.slice(0, MAX_VALUE_LENGTH))))].join("\n");
}

/** The text to index. It omits `sensitivePaths`, and the title and input, which can hold their values in any form. */
export function buildIndexedText(request: ApprovalRequest, sensitivePaths: string[]): string {
  const { current } = request;
  return buildSearchText(request, sensitivePaths.length ? { args: omitPaths(current.args, sensitivePaths) } : current);
}

/** `secrets` are those of the request's thread. An approver cannot search for a sensitive value either. */
export function matchesSearch(user: User, request: ApprovalRequest, secrets: Secret[], searchText: string): boolean {
  // A requester gets their own redaction: a missing match would confirm a guess of a value that `resolve` added.
  const viewer = user.id === request.requester && !mayDecide(user, request) ? user : undefined;
  const content = new RequestRedactor(viewer, request, secrets).redactVersion(request.current);
  return buildSearchText(request, content).includes(foldText(searchText));
}
