import type { QuestionArgs } from "../../../../nodes/domain/question.js";
import type { RequestView } from "../../../common/schemas/requests.js";
import { useApiMutation } from "../api.js";
import { formatApprovers, getActorName } from "../format.js";
import { StatusBadge } from "../parts/badges.js";
import { Form, FormToggle, TextArea } from "../parts/form.js";
import { Alert, Card } from "../parts/layout.js";
import { SchemaForm } from "../parts/schema-form.js";
import { Text } from "../parts/text.js";
import { Value } from "../parts/value.js";
import { getRequestRoute } from "./live.js";

function AnswerForms({ request: { id, version, digest, args } }: { request: RequestView }) {
  const response = useApiMutation(getRequestRoute(id, "/response"));
  const denial = useApiMutation(getRequestRoute(id, "/decision"));
  return (
    <>
      <SchemaForm
        schema={args.schema}
        submit="Send answer"
        mutation={response}
        onSubmit={(value) => response.mutate({ version, digest, value })}
      />
      <div>
        <FormToggle label="Decline to answer">
          {(close) => (
            <Form
              danger
              submit="Decline"
              mutation={denial}
              onSubmit={({ reason }) => denial.mutate({ decision: "deny", version, digest, reason })}
              onCancel={close}
            >
              <TextArea label="Reason" name="reason" hint="The agent reads this, and may pass it on." autoFocus />
            </Form>
          )}
        </FormToggle>
      </div>
    </>
  );
}

function AnswerStatus({ request: { status, decided, deciders, reason, result } }: { request: RequestView }) {
  if (status === "pending") return <Text>{`Waiting for an answer from ${formatApprovers(deciders)}.`}</Text>;
  const by = decided ? ` by ${getActorName(decided)}` : "";
  return (
    <div className="stack" role="status">
      <p>
        {status === "approved" ? <strong>Answered</strong> : <StatusBadge of={status} />}
        <Text>{status === "approved" ? by : `${by}, with no answer. ${reason ?? ""}`}</Text>
      </p>
      {result !== undefined && <Value of={result} />}
    </div>
  );
}

/** A question, with its form or its answer. It replaces a call's effect and decision bar. */
export function Question({ request }: { request: RequestView }) {
  const { question, previousError } = request.args as Partial<QuestionArgs>;
  return (
    <Card title="Question" aside={<small>An answer approves no call</small>}>
      <p>
        <Text>{question ?? (request.erased ? "The question was erased." : "The question is hidden.")}</Text>
      </p>
      {previousError && (
        <Alert tone="warn">
          <Text>{`The previous answer was not valid: ${previousError}`}</Text>
        </Alert>
      )}
      {request.can.decide ? <AnswerForms request={request} /> : <AnswerStatus request={request} />}
    </Card>
  );
}
