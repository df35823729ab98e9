import { ArrowLeft, Equal, EqualNot } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { AuditVerificationView } from "../../../common/schemas/audit.js";
import type { EventView, RequestView, VersionView } from "../../../common/schemas/requests.js";
import { getRequestPath, useApiQuery } from "../api.js";
import { formatCount, getActorName, getRequestTitle } from "../format.js";
import { StatusBadge } from "../parts/badges.js";
import { Alert, Card, Heading, QueryBoundary } from "../parts/layout.js";
import { MissingAuditKeyWarning } from "../parts/missing-audit-key-warning.js";
import { Text } from "../parts/text.js";
import { Value } from "../parts/value.js";
import "../styles/request.css";
import { Events } from "./activity.js";
import { Id } from "./context.js";
import { getRequestRoute, useLiveRequest, useVersions } from "./live.js";

function IntegrityStatus({ record: { intact, faults, events, sealed } }: { record: AuditVerificationView }) {
  if (!intact) {
    return (
      <Alert tone="bad" alert>
        <strong>The audit log has been tampered with, or damaged.</strong>
        <p>
          <Text>{faults.map(({ detail }) => detail).join("\n")}</Text>
        </p>
      </Alert>
    );
  }
  const seal = sealed && `Seal ${sealed.seal} covers ${sealed.through} of them${sealed.keyed ? "" : ", with no key"}.`;
  return (
    <Alert tone="good">
      <strong>The audit log is intact.</strong> The chain of its {formatCount(events, "event")} verifies.{" "}
      {seal ?? "It has not been sealed yet."}
    </Alert>
  );
}

function Stage(props: {
  title: string;
  digest: string | null;
  /** The digest that it should equal. */
  shown?: string | null;
  versions: VersionView[];
  children: ReactNode;
}) {
  const { digest, shown } = props;
  const version = props.versions.find((candidate) => candidate.digest === digest);
  const isMatch = digest === shown;
  const match = digest && shown !== undefined && (
    <span className={`badge ${isMatch ? "good" : "bad"}`}>
      {isMatch ? <Equal /> : <EqualNot />} {isMatch ? "Same as shown" : "Not what was shown"}
    </span>
  );
  return (
    <Card title={props.title} aside={match}>
      <p>{props.children}</p>
      {digest && (
        <div>
          <h3>Digest{version && ` of version ${version.version}`}</h3>
          <Id>{digest}</Id>
        </div>
      )}
      {version && <Value of={version.args} />}
      {version?.hidden.length ? <small>Sensitive fields are hidden from you.</small> : null}
    </Card>
  );
}

function AuditLog({ request, events }: { request: RequestView; events: EventView[] }) {
  const { id, status, outcome, votes, requester, providerId } = request;
  const record = useApiQuery<AuditVerificationView>(getRequestRoute(id, "/record"), {
    revision: events.length,
    refetchInterval: 10_000,
  });
  const versions = useVersions(request).data?.items ?? [];
  return (
    <div className="page">
      <nav className="pager" aria-label="Request">
        <Link href={getRequestPath(id)} className="back">
          <ArrowLeft /> Request
        </Link>
      </nav>
      <Heading>{`Audit log: ${getRequestTitle(request)}`}</Heading>
      <QueryBoundary query={record}>
        {(data) => (
          <>
            <IntegrityStatus record={data} />
            <MissingAuditKeyWarning />
            {data.erased && <Alert tone="plain">Its content was erased. The digests remain.</Alert>}
            <div className="thirds">
              <Stage title="Shown" digest={data.shown} versions={versions}>
                <Text>{`${request.action}, proposed by ${requester}`}</Text>
              </Stage>
              <Stage title="Approved" digest={data.approved} shown={data.shown} versions={versions}>
                {data.approved ? (
                  <Text>{`By ${votes.map(getActorName).join(", ") || "the policy"}`}</Text>
                ) : (
                  <>
                    <StatusBadge of={status} /> No approval stands.
                  </>
                )}
              </Stage>
              <Stage title="Executed" digest={data.executed} shown={data.shown} versions={versions}>
                {outcome ? <StatusBadge of={outcome} /> : "Nothing ran."} {providerId && <Id>{providerId}</Id>}
              </Stage>
            </div>
          </>
        )}
      </QueryBoundary>
      <Card title="Events">
        <Events full events={events} />
      </Card>
    </div>
  );
}

export default function RecordPage({ id }: { id: string }) {
  return (
    <QueryBoundary page query={useLiveRequest(id)}>
      {(data) => <AuditLog {...data} />}
    </QueryBoundary>
  );
}
