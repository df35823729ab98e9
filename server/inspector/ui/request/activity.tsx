import type { Deciders } from "../../../../nodes/domain/schemas.js";
import type { NotificationView } from "../../../common/schemas/notifications.js";
import type { EventView } from "../../../common/schemas/requests.js";
import { useApiMutation, useApiQuery } from "../api.js";
import { capitalizeText, formatApprovers, formatCount, getOwnProperty, toNonEmptyString } from "../format.js";
import type { Tone } from "../parts/badges.js";
import { GuardedButton } from "../parts/guard.js";
import { Card, ErrorAlert } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import { getRequestRoute } from "./live.js";

const EVENT_LABELS: Partial<Record<EventView["type"], string>> = {
  voted: "A vote was cast",
  voided: "A vote was voided",
  deferred: "Deferred",
  reminded: "A reminder was sent",
  claimed: "Execution began",
  repeated: "Retried with the same idempotency key",
  accepted: "The provider accepted it",
  unknown: "The outcome could not be proved",
  noted: "An attempt reported",
  ignored: "An email reply was ignored",
  erased: "Its content was erased",
  cleared: "Found not to have run",
};

function describeEvent({ type, version, actor, facts }: EventView): string {
  if (facts.answered) return `Answered by ${actor}`;
  const by = actor ?? (facts.channel === "policy" || type === "denied" ? "the policy" : undefined);
  const label =
    type === "revised"
      ? `Version ${version} was created`
      : type === "finished" || type === "late"
        ? `Recorded${type === "late" ? " late" : ""} as ${facts.outcome}`
        : facts.changesRequested
          ? "Changes were requested"
          : (EVENT_LABELS[type] ?? capitalizeText(type));
  const summary = by ? `${label} by ${by}` : label;
  const { roles = [], users = [] } = facts as Partial<Deciders>;
  if (type === "reassigned") return `${summary} to ${formatApprovers({ roles, users })}`;
  return type === "voided" && users.length ? `${summary}: ${users.join(", ")}` : summary;
}

const CONTENT_LABELS = { reason: "Reason", note: "Note", error: "Error", text: "Comment" };

/** A request's events in order. `full` adds the exact times and each event's hash. */
export const Events = ({ events, full }: { events: EventView[]; full?: boolean }) => (
  <ol className="trail">
    {events.map((event) => (
      <li key={event.seq}>
        <Text>{describeEvent(event)}</Text>
        {toNonEmptyString(event.facts.why) && (
          <p>
            <Text>{String(event.facts.why)}</Text>
          </p>
        )}
        {Object.entries(CONTENT_LABELS).map(([name, label]) => {
          const text = toNonEmptyString(getOwnProperty(event.content, name));
          return (
            text &&
            (full || name === "note") && (
              <p key={name}>
                <span className="muted">{label}:</span> <Text>{text}</Text>
              </p>
            )
          );
        })}
        <small>
          <Timestamp full={full} at={event.at} />
          {full && ` · version ${event.version}`}
        </small>
        {full && <small className="mono">{event.hash}</small>}
      </li>
    ))}
  </ol>
);

/** Not "Sent", which on this page would be read as the call's own outcome. */
const DELIVERY_STYLES: Record<NotificationView["status"], [string, Tone]> = {
  queued: ["Queued", "warn"],
  sent: ["Notified", "plain"],
  skipped: ["Skipped", "plain"],
  failed: ["Not delivered", "bad"],
  bounced: ["Bounced", "bad"],
};

function NotificationRow({ notification }: { notification: NotificationView }) {
  const { id, channel, address, recipient, status, cause, attempts, event } = notification;
  const resend = useApiMutation(`/v1/notices/${id}/resend`);
  const [label, tone] = DELIVERY_STYLES[status];
  const to = address ?? recipient ?? channel;
  return (
    <li>
      <p className="spread">
        <Text>{to}</Text> <span className={`badge ${tone}`}>{label}</span>
      </p>
      <small>
        <Text>{`${channel} notification · ${event}${attempts > 1 ? ` · ${formatCount(attempts, "attempt")}` : ""}`}</Text>{" "}
        · <Timestamp at={notification.sentAt ?? notification.createdAt} />
      </small>
      {cause && (
        <p>
          <Text>{cause}</Text>
        </p>
      )}
      {notification.can.resend && (
        <GuardedButton className="link" disabled={resend.isPending} onPress={() => resend.mutate({})}>
          Resend this notification
        </GuardedButton>
      )}
      <ErrorAlert error={resend.error} />
    </li>
  );
}

export function Notifications({ id }: { id: string }) {
  const { data } = useApiQuery<{ items: NotificationView[] }>(getRequestRoute(id, "/notices"), {
    refetchInterval: 5000,
  });
  if (!data?.items.length) return null;
  return (
    <Card title="Notifications">
      <ul className="stack">
        {data.items.map((notification) => (
          <NotificationRow key={notification.id} notification={notification} />
        ))}
      </ul>
    </Card>
  );
}
