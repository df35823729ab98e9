import { Link } from "wouter";
import type { RequestView } from "../../../common/schemas/requests.js";
import { getRequestPath, useApiQuery } from "../api.js";
import { Changes, diffValues } from "../parts/changes.js";
import { Form, type MutationState, TextArea } from "../parts/form.js";
import { Card, QueryBoundary } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { useDraft } from "./draft.js";
import { getRequestRoute } from "./live.js";

export function ChangeRequestForm(props: {
  mutation: MutationState;
  disabled: boolean;
  onSubmit: (reason: string | undefined) => void;
  onCancel: () => void;
}) {
  const draft = useDraft();
  return (
    <Form {...props} submit="Send to the agent" onSubmit={({ reason }) => props.onSubmit(reason)}>
      <TextArea
        label="What should change?"
        name="reason"
        hint="This call will not run. The agent reads this, and its next proposal is reviewed."
        required
        autoFocus
        {...draft.bind("Requested changes")}
      />
    </Form>
  );
}

/** The change request that `request` responds to, and how the two calls differ. */
export function RequestedChanges({
  request,
  revises,
}: {
  request: RequestView;
  revises: NonNullable<RequestView["revises"]>;
}) {
  const earlier = useApiQuery<RequestView>(getRequestRoute(revises.requestId));
  if (earlier.error?.status === 404) {
    return <Card title="Requested changes">This call revises a request that you have no permission to view.</Card>;
  }
  return (
    <Card
      title="Requested changes"
      className="revision"
      aside={<Link href={getRequestPath(revises.requestId)}>Open the earlier call</Link>}
    >
      <QueryBoundary query={earlier}>
        {({ action, args, reason }) => {
          const changes = [...diffValues(action, request.action, "action"), ...diffValues(args, request.args)];
          return (
            <>
              <blockquote>
                <Text>{`${revises.by}: ${reason ?? "(erased)"}`}</Text>
              </blockquote>
              {changes.length ? <Changes changes={changes} /> : <p>Nothing that you may see differs.</p>}
            </>
          );
        }}
      </QueryBoundary>
    </Card>
  );
}
