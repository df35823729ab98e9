import type { ThreadView } from "../../../common/schemas/threads.js";
import { useApiMutation } from "../api.js";
import { Form, FormToggle } from "../parts/form.js";
import { useGuardedContent } from "../parts/guard.js";
import { ErrorAlert } from "../parts/layout.js";
import { ForkToggle, ReasonInput } from "./fork.js";
import { getStreamRequest, getThreadRoute } from "./queries.js";

export function Controls({ thread }: { thread: ThreadView }) {
  const { id, can } = thread;
  const retry = useApiMutation(getThreadRoute(id, "/retry"));
  const cancel = useApiMutation(getThreadRoute(id, "/cancel"));
  useGuardedContent([id, can.retry, can.fork, can.cancel].join());
  // A form disappears once its command is impossible, but its error must not.
  const error = (!can.retry && retry.error) || (!can.cancel && cancel.error) || null;
  if (!can.retry && !can.fork && !can.cancel && !error) return null;
  return (
    <div className="buttons">
      {can.retry && (
        <FormToggle label="Retry">
          {(close) => (
            <Form
              submit="Retry thread"
              mutation={retry}
              onSubmit={({ reason }) => retry.mutate({ reason, ...getStreamRequest(thread) }, { onSuccess: close })}
              onCancel={close}
            >
              <ReasonInput hint="The thread continues from its last checkpoint." />
            </Form>
          )}
        </FormToggle>
      )}
      {can.fork && <ForkToggle thread={thread} />}
      {can.cancel && (
        <FormToggle label="Cancel thread">
          {(close) => (
            <Form danger submit="Cancel thread" mutation={cancel} onSubmit={cancel.mutate} onCancel={close}>
              <ReasonInput hint="Its open requests are cancelled with it." />
            </Form>
          )}
        </FormToggle>
      )}
      <ErrorAlert error={error} />
    </div>
  );
}
