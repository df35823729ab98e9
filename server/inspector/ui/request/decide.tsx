import { useIsFetching } from "@tanstack/react-query";
import { ArrowRight, Check, Pencil } from "lucide-react";
import { useEffect, useEffectEvent, useRef } from "react";
import { Link } from "wouter";
import { formatMoney } from "../../../../nodes/common/money.js";
import type { RequestView } from "../../../common/schemas/requests.js";
import { useApiMutation, useCurrentUser } from "../api.js";
import { formatCount, humanizeName, toNonEmptyString } from "../format.js";
import { StatusBadge } from "../parts/badges.js";
import { Form, TextArea } from "../parts/form.js";
import { GuardedButton } from "../parts/guard.js";
import { useShortcuts } from "../parts/keys.js";
import { ErrorAlert } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { ChangeRequestForm } from "./change-request.js";
import { useDraft } from "./draft.js";
import { getRequestRoute } from "./live.js";
import type { Queue } from "./queue.js";
import { parseEffectView } from "./view.js";

export type Mode = "read" | "deny" | "request_changes" | "edit";

/** The text after "Approve" on the button. */
function describeEffect(request: RequestView): string {
  const verb = toNonEmptyString(request.display?.verb)?.replace(/^\s*(approve )?(and )?/i, "");
  if (!verb || verb.length > 40) return humanizeName(request.action);
  const view = parseEffectView(request);
  if (view?.kind === "purchase" && !/\d/.test(verb)) {
    return `and ${verb} ${formatMoney(view.total, view.currency, view.decimals)}`;
  }
  return view?.kind === "deletion" && verb === "delete"
    ? `and delete ${formatCount(view.ids.length, "record")}`
    : `and ${verb}`;
}

function explainIneligibility(
  { status, votes, requester, cannotApprove }: RequestView,
  userId: string | undefined,
): string | undefined {
  if (status !== "pending") return undefined;
  if (votes.some(({ by }) => by === userId)) return "Your vote is in. It needs more.";
  if (cannotApprove) return cannotApprove;
  return requester === userId
    ? "Someone else must decide your own request."
    : "You are not an approver of this request.";
}

/** A voter cannot approve again, but can deny or withdraw while the request is pending. */
function useHasVoted({ status, votes }: RequestView) {
  const userId = useCurrentUser().data?.id;
  return status === "pending" && votes.some(({ by }) => by === userId);
}

export const useMayDeny = (request: RequestView) => useHasVoted(request) || request.can.decide;

export function DecisionBar(props: {
  request: RequestView;
  /** The user has not acknowledged this version. */
  hasUnreadVersion: boolean;
  queue: Queue;
  mode: Mode;
  setMode: (mode: Mode) => void;
}) {
  const { request, hasUnreadVersion, queue, mode, setMode } = props;
  const isLocked = hasUnreadVersion || queue.isAwaitingInputPause;
  const hasVoted = useHasVoted(request);
  const draft = useDraft();
  const { id, version, digest, can, status, outcome } = request;
  const userId = useCurrentUser().data?.id;
  const withdrawal = useApiMutation(getRequestRoute(id, "/withdraw"));
  const decision = useApiMutation<RequestView>(getRequestRoute(id, "/decision"), () => {
    draft.clear();
    setMode("read");
    // The approval and the outcome appear at the top.
    scrollTo(0, 0);
  });
  // An effect, so that a decision that completes after the user has left the page does not navigate.
  const advance = useEffectEvent(queue.advance);
  useEffect(() => void (decision.data && advance(decision.data)), [decision.data]);
  const isRefetching = useIsFetching({ queryKey: [getRequestRoute(id)] }) > 0;
  const isReady = (can.decide || hasVoted) && !isLocked && !decision.isPending && !(decision.isSuccess && isRefetching);
  const approveButton = useRef<HTMLButtonElement>(null);
  const keys = { enabled: mode === "read" };
  // The shortcut presses the button, so the same guard applies. Ctrl+Enter is avoided because it submits forms.
  useShortcuts("mod+shift+a", (event) => event.repeat || approveButton.current?.click(), keys);
  useShortcuts("d, shift+d", () => isReady && setMode("deny"), keys);
  useShortcuts("e", () => can.edit && !isLocked && setMode("edit"), keys);

  // Receives the focus when the focused control is removed.
  const bar = useRef<HTMLElement>(null);
  useEffect(() => {
    if (document.activeElement === document.body) bar.current?.focus({ preventScroll: true });
  }, [mode, can.decide]);

  if (mode === "edit") return null;
  const isDenying = mode === "deny";
  const edit = can.edit && (
    <GuardedButton className="quiet" disabled={isLocked} aria-keyshortcuts="E" onPress={() => setMode("edit")}>
      <Pencil /> Edit
    </GuardedButton>
  );
  return (
    <section className="bar" aria-label="Decision" ref={bar} tabIndex={-1}>
      {mode === "read" && decision.error?.code !== "stale_version" && <ErrorAlert error={decision.error} />}
      {hasVoted && <ErrorAlert error={withdrawal.error} />}
      {isDenying ? (
        <Form
          danger
          submit="Deny request"
          mutation={decision}
          disabled={hasUnreadVersion}
          onSubmit={({ reason, note }) => decision.mutate({ decision: "deny", version, digest, reason, note })}
          onCancel={() => setMode("read")}
        >
          <div className="pair">
            <TextArea
              label="Reason"
              name="reason"
              hint="The agent reads this, and may pass it on."
              autoFocus
              {...draft.bind("Reason")}
            />
            <TextArea label="Private note" name="note" hint="Only for the audit log." {...draft.bind("Private note")} />
          </div>
        </Form>
      ) : mode === "request_changes" ? (
        <ChangeRequestForm
          mutation={decision}
          disabled={hasUnreadVersion}
          onSubmit={(reason) => decision.mutate({ decision: "request_changes", version, digest, reason })}
          onCancel={() => setMode("read")}
        />
      ) : can.decide ? (
        <div className="buttons">
          <GuardedButton
            className="primary approve"
            disabled={!isReady}
            ref={approveButton}
            aria-keyshortcuts="Control+Shift+A Meta+Shift+A"
            onPress={() => decision.mutate({ decision: "approve", version, digest })}
          >
            <Check />
            <span>
              Approve <Text>{describeEffect(request)}</Text>
            </span>
          </GuardedButton>
          <GuardedButton className="deny" disabled={!isReady} aria-keyshortcuts="D" onPress={() => setMode("deny")}>
            Deny
          </GuardedButton>
          <GuardedButton className="quiet" disabled={!isReady} onPress={() => setMode("request_changes")}>
            Request changes
          </GuardedButton>
          {edit}
          <small className="end wide-only">
            {hasUnreadVersion ? (
              "Read the changes above first."
            ) : (
              <>
                <kbd>Ctrl Shift A</kbd> <kbd>D</kbd> {can.edit && <kbd>E</kbd>}
              </>
            )}
          </small>
        </div>
      ) : (
        <div className="buttons">
          <StatusBadge of={status} />
          {outcome && <StatusBadge of={outcome} />}
          <span className="muted">
            <Text>{explainIneligibility(request, userId) ?? ""}</Text>
          </span>
          {hasVoted && (
            <>
              <GuardedButton disabled={!isReady || withdrawal.isPending} onPress={() => withdrawal.mutate({ version })}>
                Withdraw my vote
              </GuardedButton>
              <GuardedButton className="deny" disabled={!isReady} aria-keyshortcuts="D" onPress={() => setMode("deny")}>
                Deny
              </GuardedButton>
            </>
          )}
          {edit}
          <Link {...(queue.next ?? { href: queue.listHref })} className="button end">
            {queue.next ? "Next" : "Inbox"} <ArrowRight />
          </Link>
        </div>
      )}
    </section>
  );
}
