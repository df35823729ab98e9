// The interrupts that the graph raised itself, and breakpoints.
import { useState } from "react";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { useApiMutation } from "../api.js";
import { getOwnProperty } from "../format.js";
import { Form, Input, type MutationState } from "../parts/form.js";
import { Alert, Card, Loading } from "../parts/layout.js";
import { SchemaForm } from "../parts/schema-form.js";
import { Text } from "../parts/text.js";
import { Value } from "../parts/value.js";
import { getStreamRequest, getThreadRoute, useThreadState } from "./queries.js";
import { isBreakpoint } from "./row.js";
import { listTasks } from "./tasks.js";

type Interrupt = ThreadView["interrupts"][number];
type Answer = { interruptId: string; value: unknown; reason?: string };
type FormProps = { thread: ThreadView; mutation: MutationState; send: (answer: Answer) => void };

const reasonInput = <Input label="Reason" name="reason" placeholder="Optional, for the audit log" />;

function AnswerForm({ thread, interruptId, mutation, send }: FormProps & { interruptId: string }) {
  const state = useThreadState(thread);
  const interrupts = listTasks(state.data).flatMap((task) => task.interrupts);
  const interrupt = interrupts.findLast((candidate) => getOwnProperty(candidate, "id") === interruptId);
  if (!state.data && !state.error) return <Loading />;
  const schema = getOwnProperty(interrupt, "response_schema");
  return (
    <SchemaForm
      key={JSON.stringify(schema)}
      submit="Send answer"
      schema={schema}
      mutation={mutation}
      onSubmit={(value, { reason }) => send({ interruptId, value, reason })}
    >
      {reasonInput}
    </SchemaForm>
  );
}

function InterruptPanel({ interrupt, ...props }: FormProps & { interrupt: Interrupt }) {
  const { thread, mutation, send } = props;
  const { can, next } = thread;
  const interruptId = interrupt.id;
  const description = isBreakpoint(interrupt) ? (
    <p>
      <Text>{next.length ? `The thread stopped before ${next.join(", ")}.` : "The thread stopped."}</Text>
    </p>
  ) : can.inspect ? (
    <Value of={interrupt.value} />
  ) : (
    <p className="muted">You may not read the question.</p>
  );
  return (
    <div className="stack question">
      {description}
      {!can.resume ? (
        <small>
          <Text>{`${thread.starter} can continue it, and so can a reviewer or admin whom mayInspect allows.`}</Text>
        </small>
      ) : isBreakpoint(interrupt) ? (
        <Form
          submit="Continue"
          mutation={mutation}
          onSubmit={({ reason }) => send({ interruptId, value: null, reason })}
        >
          {reasonInput}
        </Form>
      ) : (
        <AnswerForm {...props} interruptId={interruptId} />
      )}
    </div>
  );
}

export function Interrupts({ thread }: { thread: ThreadView }) {
  // The mutation outlives its form, which disappears if someone else answers first.
  const resume = useApiMutation<ThreadView, Answer>(getThreadRoute(thread.id, "/resume"));
  const { error, variables: answer, isPending } = resume;
  // The thread runs while it validates an answer. The forms stay, so that an invalid answer can be corrected.
  const [submittedThread, setSubmittedThread] = useState(thread);
  const shown = isPending ? submittedThread : thread;
  // A node's successive interrupts share one id.
  const getKey = ({ id, value }: Interrupt) => JSON.stringify([id, value]);
  const answered = submittedThread.interrupts.find(({ id }) => id === answer?.interruptId);
  const isAnswered = (interrupt: Interrupt) => answered && getKey(interrupt) === getKey(answered);
  function send(body: Answer) {
    setSubmittedThread(thread);
    resume.mutate({ ...body, ...getStreamRequest(thread) });
  }
  return (
    <>
      {error && answer && !shown.interrupts.some(isAnswered) && (
        <Alert tone="bad" alert>
          <strong>{error.isPermanent ? "Your answer was not accepted." : "Your answer may not have arrived."}</strong>{" "}
          <Text>
            {error.status === 409 ? "The thread stopped waiting for it. The timeline shows why." : error.message}
          </Text>
          {answer.value !== null && <Value of={answer.value} />}
        </Alert>
      )}
      {shown.interrupts.length > 0 && (
        <Card
          title={shown.interrupts.every(isBreakpoint) ? "Paused at a breakpoint" : "The graph asks"}
          className="attention"
        >
          {shown.interrupts.map((interrupt) => (
            <InterruptPanel
              key={getKey(interrupt)}
              {...{ interrupt, send, thread: shown }}
              mutation={{ isPending, error: isAnswered(interrupt) ? error : null }}
            />
          ))}
        </Card>
      )}
    </>
  );
}
