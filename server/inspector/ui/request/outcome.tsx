import type { Outcome } from "../../../../nodes/domain/schemas.js";
import type { RequestView } from "../../../common/schemas/requests.js";
import { useApiMutation } from "../api.js";
import { getActorName } from "../format.js";
import { StatusBadge } from "../parts/badges.js";
import { Form, Input, Select, TextArea } from "../parts/form.js";
import { Card } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import { Property, PropertyList, Value } from "../parts/value.js";
import { getRequestRoute } from "./live.js";

const OUTCOME_DESCRIPTIONS: Record<Outcome, string> = {
  executing: "It is under way, and not yet confirmed.",
  succeeded: "It took effect.",
  partial: "Some of it took effect, and the rest never will.",
  failed: "It did not take effect.",
  unknown: "It may or may not have taken effect.",
};

function describeDecider({ status, votes, decided, ruling }: RequestView): string | undefined {
  if (status === "approved" && votes.length) return votes.map(getActorName).join(", ");
  if (decided) return getActorName(decided);
  return ruling.kind === (status === "approved" ? "allow" : "deny") ? "the policy" : undefined;
}

/** Shows the approval status and the execution outcome separately. */
export function Progress({ request }: { request: RequestView }) {
  const { status, outcome, decided, reason, providerId, error } = request;
  const by = describeDecider(request);
  return (
    <div className="card progress" role="status">
      <section aria-label="Approval">
        <h2>Approval</h2>
        <p>
          <StatusBadge of={status} /> {by && <Text>{`by ${by}`}</Text>}
        </p>
        {request.changesRequested && <p>Changes were requested, and the agent was asked to propose again.</p>}
        {reason && <Text>{reason}</Text>}
        {decided && (
          <small>
            <Timestamp at={decided.at} />
            {decided.channel === "email" && ", by email"}
          </small>
        )}
      </section>
      <section aria-label="Outcome">
        <h2>Outcome</h2>
        {outcome && (
          <p>
            <StatusBadge of={outcome} />
          </p>
        )}
        <p>
          {outcome ? OUTCOME_DESCRIPTIONS[outcome] : status === "approved" ? "It has not run yet." : "Nothing ran."}
        </p>
        {error && <Text>{error}</Text>}
        {providerId && (
          <small>
            Provider’s id{" "}
            <code>
              <Text>{providerId}</Text>
            </code>
          </small>
        )}
      </section>
    </div>
  );
}

export const Result = ({ request: { result } }: { request: RequestView }) =>
  result !== undefined && (
    <Card title="Result">
      <Value of={result} />
    </Card>
  );

export function UnknownOutcome({ request: { id, idempotencyKey, attempts, can } }: { request: RequestView }) {
  // A request with no attempt was quarantined after a restore, and may never have been executed.
  const isQuarantined = attempts.length === 0;
  const settle = useApiMutation(getRequestRoute(id, "/resolution"));
  return (
    <Card title="Find out what happened" className="attention">
      <p>Look for this call at the provider. Its thread waits until the outcome is known.</p>
      <PropertyList>
        <Property label="Key to look for">
          <code className="copy">{idempotencyKey}</code>
        </Property>
        {attempts.map(({ number, startedAt, timesOutAt, ending }) => (
          <Property key={number} label={`Attempt ${number}`}>
            <Timestamp full at={startedAt} />
            <small>
              {ending === "failed"
                ? "It was refused"
                : ending
                  ? "It ended with no proof"
                  : "Its worker has not reported"}
              . Timeout: <Timestamp full at={timesOutAt} />.
            </small>
          </Property>
        ))}
      </PropertyList>
      {can.settle && (
        <Form submit="Record what you found" mutation={settle} onSubmit={settle.mutate}>
          <div className="pair">
            <Select label="What happened" name="outcome" required>
              <option value="">Choose…</option>
              <option value="succeeded">It succeeded</option>
              <option value="partial">Part of it happened</option>
              <option value="failed">
                {isQuarantined ? "It never ran: run it now" : "It failed: nothing happened"}
              </option>
            </Select>
            <Input label="Provider’s id" name="providerId" placeholder="If there is one" />
          </div>
          <TextArea label="Note" name="note" hint="Where you looked, and what you saw." required />
        </Form>
      )}
    </Card>
  );
}
