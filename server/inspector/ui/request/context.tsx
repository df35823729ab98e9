import { Link } from "wouter";
import type { RequestView } from "../../../common/schemas/requests.js";
import { getRequestPath, getThreadPath, useApiMutation } from "../api.js";
import { formatApprovers, formatVoteCount, getActorName } from "../format.js";
import { Form, FormToggle, Input } from "../parts/form.js";
import { Card } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import { Property, PropertyList, Value } from "../parts/value.js";
import { getRequestRoute } from "./live.js";
import { Reassign } from "./reassign.js";
import { GroupProgress, VoidVotes } from "./votes.js";

export function Context({ request: { context } }: { request: RequestView }) {
  return (
    <>
      {context?.request && (
        <Card title="What the user asked">
          <blockquote>
            <Text>{context.request}</Text>
          </blockquote>
        </Card>
      )}
      {context?.records?.length ? (
        <Card title="Related records">
          {context.records.map(({ title, value }, index, records) => (
            <details key={index} open={records.length <= 3}>
              <summary>
                <Text>{title}</Text>
              </summary>
              <Value of={value} />
            </details>
          ))}
        </Card>
      ) : null}
    </>
  );
}

export function Policy({ request }: { request: RequestView }) {
  const { ruling, deciders, votes, groups } = request;
  const review = ruling.kind === "review" ? ruling : undefined;
  const defaultReason = review ? "The policy requires approval." : "The policy allows this call.";
  const hasSeveralGroups = groups.length > 1;
  return (
    <Card title={ruling.kind === "allow" ? "Why it went ahead" : "Why it stopped"} className="why">
      <p>
        <Text>{ruling.reason ?? defaultReason}</Text>
      </p>
      <PropertyList>
        <Property label="Rule">{ruling.rule}</Property>
        <Property label="Approvers">{review && !hasSeveralGroups && formatApprovers(deciders)}</Property>
        <Property label="Needs">{hasSeveralGroups && <GroupProgress request={request} />}</Property>
        {review && (
          <Property label="Votes">
            {formatVoteCount(votes.length, hasSeveralGroups ? null : review.quorum)}
            {votes.map((vote) => (
              <small key={vote.by}>
                <Text>{getActorName(vote)}</Text>, <Timestamp at={vote.at} />
              </small>
            ))}
            <VoidVotes request={request} />
          </Property>
        )}
      </PropertyList>
    </Card>
  );
}

function Cancel({ id, close }: { id: string; close: () => void }) {
  const cancel = useApiMutation(getRequestRoute(id, "/cancel"), close);
  return (
    <Form danger submit="Cancel request" mutation={cancel} onSubmit={cancel.mutate} onCancel={close}>
      <Input label="Reason" name="reason" hint="The agent reads this." autoFocus />
    </Form>
  );
}

export const Id = ({ children }: { children: string }) => (
  <code className="copy">
    <Text>{children}</Text>
  </code>
);

export function Details({ request }: { request: RequestView }) {
  const { id, threadId, toolCallId, executeBy, can } = request;
  return (
    <Card title="Details" aside={<Link href={`${getRequestPath(id)}/record`}>Open the audit log</Link>}>
      <PropertyList>
        <Property label="Version">{String(request.version)}</Property>
        <Property label="Deadline">
          <Timestamp full at={request.expiresAt} />
        </Property>
        <Property label="Run by">
          {executeBy && !request.outcome ? <Timestamp full at={executeBy} /> : undefined}
        </Property>
        <Property label="Request">
          <Id>{id}</Id>
        </Property>
        <Property label="Tool call">{toolCallId && <Id>{toolCallId}</Id>}</Property>
        <Property label="Thread">
          <Link href={getThreadPath(threadId)} className="mono">
            <Text>{threadId}</Text>
          </Link>
        </Property>
      </PropertyList>
      {(can.reassign || can.cancel) && (
        <div className="buttons">
          {can.reassign && (
            <FormToggle label="Reassign">{(close) => <Reassign request={request} close={close} />}</FormToggle>
          )}
          {can.cancel && <FormToggle label="Cancel request">{(close) => <Cancel id={id} close={close} />}</FormToggle>}
        </div>
      )}
    </Card>
  );
}
