import { KeyRound, UserRound } from "lucide-react";
import { Link, useSearchParams } from "wouter";
import type { OperationView } from "../../../common/schemas/audit.js";
import { appendQuery } from "../api.js";
import { capitalizeText, humanizeName, toNonEmptyString } from "../format.js";
import { LoadMoreButton, usePagedList } from "../inbox/list.js";
import { EmptyState, QueryBoundary } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import { HistoryHeader } from "./header.js";

const PATH = "/history/access";

const formatList = (label: string, items: unknown) =>
  Array.isArray(items) && items.length > 0 && `${label} ${items.join(", ")}`;

function describeChange({ actor, facts }: OperationView): string {
  const changedFields: unknown[] = Array.isArray(facts.changed) ? facts.changed : [];
  const details = [
    `By ${actor ?? "an operator"}`,
    facts.channel && `via ${facts.channel}`,
    formatList("added", facts.addedRoles),
    formatList("removed", facts.removedRoles),
    changedFields.includes("disabled") && (facts.disabled ? "disabled" : "enabled"),
    changedFields.includes("password") && "password set",
    changedFields.includes("name") && "renamed",
    formatList("roles:", facts.roles),
    facts.owner && `owner: ${facts.owner}`,
    facts.keyId && `id: ${facts.keyId}`,
  ];
  return details.filter(Boolean).join(" · ");
}

function ChangeRow({ event }: { event: OperationView }) {
  const { type, facts, at } = event;
  const targetId = String(facts.accountId ?? facts.keyId);
  return (
    <li className="row">
      <span className="tile plain">{facts.keyId ? <KeyRound /> : <UserRound />}</span>
      <span className="row-main">
        <span>
          <strong>{capitalizeText(humanizeName(type.replace(".", " ")))}</strong>{" "}
          <Link href={appendQuery(PATH, { targetId })}>
            <Text>{toNonEmptyString(facts.name) ?? targetId}</Text>
          </Link>
        </span>
        <small>
          <Text>{describeChange(event)}</Text>
        </small>
      </span>
      <span className="row-end">
        <Timestamp at={at} />
      </span>
    </li>
  );
}

export default function AccessPage() {
  const targetId = useSearchParams()[0].get("targetId");
  const list = usePagedList<OperationView>("/v1/audit/access", { targetId }, 10_000);
  return (
    <div className="page narrow">
      <HistoryHeader description="Every change to an account or API key" />
      {targetId && (
        <p>
          Only changes to <Text>{targetId}</Text>. <Link href={PATH}>Show all</Link>
        </p>
      )}
      <QueryBoundary query={list}>
        {(events) =>
          events.length ? (
            <ul className="rows access-changes">
              {events.map((event) => (
                <ChangeRow key={event.hash} event={event} />
              ))}
            </ul>
          ) : (
            <EmptyState icon={KeyRound} title="No changes">
              Changes to built-in accounts and API keys will be listed here.
            </EmptyState>
          )
        }
      </QueryBoundary>
      <LoadMoreButton of={list} itemLabel="changes" />
    </div>
  );
}
