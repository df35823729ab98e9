import { useEffect, useRef, useState } from "react";
import { Link, useSearchParams } from "wouter";
import { isQuestion } from "../../../../nodes/domain/question.js";
import type { ActionView } from "../../../common/schemas/inspector.js";
import type { EventView, RequestView } from "../../../common/schemas/requests.js";
import { getRequestPath, useApiQuery } from "../api.js";
import { getRequestTitle } from "../format.js";
import { StatusBadge, TierIcon, TierName } from "../parts/badges.js";
import { GuardedButton, useGuardedContent } from "../parts/guard.js";
import { Alert, Card, ErrorAlert, Heading, QueryBoundary } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { TimeLeft } from "../parts/time.js";
import { Question } from "./question.js";
import "../styles/request.css";
import { Events, Notifications } from "./activity.js";
import { RequestedChanges } from "./change-request.js";
import { Comments } from "./comments.js";
import { Context, Details, Policy } from "./context.js";
import { DecisionBar, type Mode, useMayDeny } from "./decide.js";
import { DraftCard, DraftContext, useRequestDraft } from "./draft.js";
import { Edit } from "./edit.js";
import { Arguments, Effect, Preview } from "./effect.js";
import { getRequestRoute, useLiveRequest } from "./live.js";
import { Progress, Result, UnknownOutcome } from "./outcome.js";
import { LastDecision, Pager, useQueue } from "./queue.js";
import { describeVersionCause, Revision } from "./revision.js";
import { DroppedVoteAlert } from "./votes.js";

/** Decisions are disabled until this is acknowledged, so a click that was meant for the previous version does nothing. */
function VersionChangedAlert({
  request,
  seen,
  onAcknowledge,
}: {
  request: RequestView;
  seen: number;
  onAcknowledge: () => void;
}) {
  const banner = useRef<HTMLDivElement>(null);
  useEffect(() => void banner.current?.scrollIntoView({ block: "center" }), []);
  return (
    <div ref={banner}>
      <Alert tone="warn" alert>
        <p>
          <strong>This request changed while you had it open.</strong> You saw version {seen}; it is now at version{" "}
          {request.version}. <Text>{describeVersionCause(request)}</Text>
        </p>
        <GuardedButton onPress={onAcknowledge}>Continue with version {request.version}</GuardedButton>
      </Alert>
    </div>
  );
}

function RequestDetails({ request, events }: { request: RequestView; events: EventView[] }) {
  const { id, version, status, earlierDenial, reason } = request;
  const action = useApiQuery<ActionView>(getRequestRoute(id, "/action"), { staleTime: Infinity });
  const queue = useQueue(request);
  const draft = useRequestDraft(request, action.data);
  const mayDeny = useMayDeny(request);
  const linkedVersion = Number(useSearchParams()[0].get("version"));
  const isStaleLink = Number.isInteger(linkedVersion) && linkedVersion > 0 && linkedVersion < version;
  // `seen` is the latest version that the user acknowledged, and `since` the one before it.
  const [{ seen, since }, setSeen] = useState({ seen: version, since: isStaleLink ? linkedVersion : version - 1 });
  const [requestedMode, setMode] = useState<Mode>("read");
  const mode = { read: true, deny: mayDeny, request_changes: mayDeny, edit: request.can.edit && action.data }[
    requestedMode
  ]
    ? requestedMode
    : "read";
  const changed = version > seen;
  const isCall = !isQuestion(request);
  useGuardedContent([id, version, seen, status, request.outcome, request.can.decide].join());
  const acknowledgeVersion = (next: number) => setSeen({ seen: next, since: seen });
  const details = [request.subject, `from ${request.requester}`].filter(Boolean).join(" · ");

  return (
    <DraftContext value={draft}>
      <div className="page">
        <Pager queue={queue} busy={mode !== "read"} />
        <LastDecision queue={queue} />
        <div className="title">
          <TierIcon tier={request.tier} />
          <div>
            <Heading>{getRequestTitle(request)}</Heading>
            <p className="muted">
              <TierName tier={request.tier} /> · <Text>{details}</Text>
            </p>
          </div>
          {status === "pending" && (
            <span className="buttons">
              <StatusBadge of="pending" />
              <TimeLeft until={request.expiresAt} />
            </span>
          )}
        </div>
        <div className="columns">
          <div className="stack">
            <div className="stack lead">
              {changed && (
                <VersionChangedAlert request={request} seen={seen} onAcknowledge={() => acknowledgeVersion(version)} />
              )}
              {isStaleLink && since === linkedVersion && !changed && (
                <Alert tone="warn">
                  <strong>This request has changed.</strong> Your link was for version {linkedVersion}; this is version{" "}
                  {version}.
                </Alert>
              )}
              <DroppedVoteAlert request={request} events={events} />
              {mode === "read" && <DraftCard request={request} />}
              {earlierDenial && (
                <Alert tone="warn">
                  <Link href={getRequestPath(earlierDenial.requestId)}>An earlier call</Link> in this thread,{" "}
                  <Text>{`${earlierDenial.action}, was denied${earlierDenial.by ? ` by ${earlierDenial.by}` : ""}.`}</Text>{" "}
                  Check that this is not the same effect by another way.
                </Alert>
              )}
              {status === "pending" && reason && (
                <Alert tone="warn">
                  <Text>{reason}</Text>
                </Alert>
              )}
              {isCall ? status !== "pending" && <Progress request={request} /> : <Question request={request} />}
              {request.outcome === "unknown" && <UnknownOutcome request={request} />}
              {request.revises && <RequestedChanges request={request} revises={request.revises} />}
              {version > 1 && (mode !== "edit" || changed) && (
                <Revision request={request} since={changed ? seen : Math.min(since, version - 1)} />
              )}
              {requestedMode === "edit" && <ErrorAlert error={action.error} />}
              {mode === "edit" && action.data ? (
                <Edit
                  key={seen}
                  request={request}
                  action={action.data}
                  onSaved={(saved) => {
                    acknowledgeVersion(saved.version);
                    setMode("read");
                    scrollTo(0, 0);
                  }}
                  onCancel={() => setMode("read")}
                />
              ) : (
                <Effect request={request} />
              )}
            </div>
            {isCall && <Arguments request={request} action={action.data} />}
            <Preview request={request} />
            {isCall && <Result request={request} />}
            <Comments id={id} eventCount={events.length} />
          </div>
          <div className="stack side">
            <Policy request={request} />
            <Context request={request} />
            <Details request={request} />
            <Notifications id={id} />
            {events.length > 1 && (
              <Card title="Activity">
                <Events events={events} />
              </Card>
            )}
          </div>
        </div>
        {isCall && <DecisionBar {...{ request, queue, mode, setMode }} hasUnreadVersion={version !== seen} />}
      </div>
    </DraftContext>
  );
}

export default function RequestPage({ id }: { id: string }) {
  return (
    <QueryBoundary page query={useLiveRequest(id)}>
      {(data) => <RequestDetails {...data} />}
    </QueryBoundary>
  );
}
