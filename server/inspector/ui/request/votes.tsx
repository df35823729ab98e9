import { Check } from "lucide-react";
import type { EventView, RequestView } from "../../../common/schemas/requests.js";
import { useCurrentUser } from "../api.js";
import { describeGroup, getActorName } from "../format.js";
import { Alert } from "../parts/layout.js";
import { Text } from "../parts/text.js";

export const GroupProgress = ({ request: { groups, votes } }: { request: RequestView }) => (
  <ul className="stack groups" aria-label="Groups">
    {groups.map((group) => (
      <li key={group.index}>
        <Text>{describeGroup(group)}</Text>
        <p>
          <span className={`badge ${group.met ? "good" : "warn"}`}>
            {group.met && <Check role="img" aria-label="Met" />} {group.votes.length} of {group.quorum}
          </span>{" "}
          {group.waiting && "Waits for an earlier step"}
          <Text>
            {votes
              .filter(({ by }) => group.votes.includes(by))
              .map(getActorName)
              .join(", ")}
          </Text>
        </p>
      </li>
    ))}
  </ul>
);

export const VoidVotes = ({ request: { voidVotes } }: { request: RequestView }) =>
  voidVotes.map((vote) => (
    <small key={`${vote.by} ${vote.at}`}>
      <span className="badge bad">Void</span> <Text>{`${getActorName(vote)}: ${vote.detail}`}</Text>
    </small>
  ));

/** Tells a voter that a new version has dropped their vote. */
export function DroppedVoteAlert({ request, events }: { request: RequestView; events: EventView[] }) {
  const userId = useCurrentUser().data?.id;
  const vote = events.findLast(({ type, actor }) => actor === userId && ["voted", "approved", "voided"].includes(type));
  if (request.status !== "pending" || !vote || vote.type === "voided" || vote.version >= request.version) return null;
  return (
    <Alert tone="warn">
      <strong>Your vote no longer counts.</strong> It was for version {vote.version}, and this is version{" "}
      {request.version}.
    </Alert>
  );
}
