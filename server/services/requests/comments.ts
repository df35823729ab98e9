// A comment is an audit event of its request, so it is hashed, redacted and erased like any other event's content.
import { Problem } from "../../../nodes/common/errors.js";
import { mayDecide } from "../../../nodes/domain/quorum.js";
import type { ApprovalRequest, RequestEvent } from "../../../nodes/domain/request.js";
import type { User } from "../../../nodes/domain/schemas.js";
import { applyEvent } from "../../../nodes/domain/transition.js";
import type { Ledger } from "../../../nodes/execution/ports.js";
import type { Actor } from "../../auth/identity.js";
import { createForbiddenError, mayReadComments } from "../../auth/permissions.js";
import type { CommentList, CommentView } from "../../common/schemas/comments.js";
import type { SecretsDependencies } from "../../runner/secrets.js";
import { readEvents } from "../../store/requests.js";
import { listMentionedNames, resolveMention } from "./mentions.js";
import { listUsers, type UserDirectory } from "./reassignment.js";
import { loadRedactor, toIsoTime } from "./views.js";

const MAX_MENTIONS = 50;
/** A request's events are read and verified in one piece. */
const MAX_EVENTS = 2000;

const toCommentView = ({ seq, actor = "", at, version, facts, content }: RequestEvent): CommentView => ({
  seq,
  by: actor,
  at: toIsoTime(at),
  version,
  text: content?.text as string | undefined,
  mentions: facts.mentions as string[],
});

export async function listComments(
  dependencies: SecretsDependencies,
  user: User,
  request: ApprovalRequest,
): Promise<CommentList> {
  if (!mayReadComments(user, request)) {
    throw createForbiddenError(`Only approvers, auditors and admins may read the comments of request ${request.id}.`);
  }
  const events = (await readEvents(dependencies.db, request.id)).filter(({ type }) => type === "commented");
  const redactor = await loadRedactor(dependencies, user, request);
  return {
    items: events.map((event) =>
      toCommentView(redactor.mayShowEventContent(event) ? event : { ...event, content: undefined }),
    ),
    can: { comment: mayDecide(user, request) && !request.content.erased },
  };
}

function assertMayComment(user: User, request: ApprovalRequest) {
  const { id, content, seq } = request;
  if (!mayDecide(user, request)) throw createForbiddenError(`User ${user.id} is not an approver of request ${id}.`);
  if (!content.erased && seq < MAX_EVENTS) return;
  const cause = content.erased ? "was erased" : `has reached ${MAX_EVENTS} events`;
  const detail = `Request ${id} ${cause}, and accepts no comment.`;
  throw new Problem("invalid_request", { status: 409, detail, remedy: "The comment was not stored." });
}

/** Returns the ids of the approvers whom `text` mentions. Any other name stays plain text. */
async function findMentions(directory: UserDirectory, ledger: Ledger, request: ApprovalRequest, text: string) {
  const names = listMentionedNames(text);
  if (!names.length) return [];
  if (names.length > MAX_MENTIONS) {
    const detail = `text has ${names.length} mentions, and the limit is ${MAX_MENTIONS}.`;
    throw new Problem("invalid_request", { status: 400, detail, remedy: "Mention fewer users." });
  }
  const tenant = request.tenant || undefined;
  // A custom identity need not list the members of a role, so each name is also looked up as an id.
  const lookups = [...new Set([...request.deciders.users, ...names])].map(
    async (id) => (await ledger.findVoter({ user: { id, roles: [], tenant }, channel: "http", at: 0 })) ?? [],
  );
  const users = (await Promise.all([listUsers(directory, request, []), ...lookups])).flat();
  const approvers = users.filter((user) => mayDecide(user, request));
  return [...new Set(names.flatMap((name) => resolveMention(name, approvers)))];
}

export async function addComment(
  directory: UserDirectory,
  ledger: Ledger,
  { user, channel }: Actor,
  request: ApprovalRequest,
  text: string,
): Promise<CommentView> {
  assertMayComment(user, request);
  const mentions = await findMentions(directory, ledger, request, text);
  let event: RequestEvent | undefined;
  await ledger.update(request, (latest) => {
    assertMayComment(user, latest);
    // A notification reports the request's state at its event.
    const facts = { channel, mentions, status: latest.status, outcome: latest.outcome ?? undefined };
    const transition = applyEvent(
      latest,
      {},
      { type: "commented", at: ledger.now(), actor: user.id, facts, content: { text } },
    );
    [event] = transition.events;
    return transition;
  });
  return toCommentView(event as RequestEvent);
}
