import type { CommentList } from "../../../common/schemas/comments.js";
import { useApiMutation, useApiQuery } from "../api.js";
import { Form, FormToggle, TextArea } from "../parts/form.js";
import { Card, ErrorAlert } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import { useDraft } from "./draft.js";
import { getRequestRoute } from "./live.js";

function CommentForm({ path, close }: { path: string; close: () => void }) {
  const draft = useDraft();
  const comment = useApiMutation(path, () => {
    draft.clear(({ label }) => label === "Comment");
    close();
  });
  return (
    <Form submit="Post comment" mutation={comment} onSubmit={comment.mutate} onCancel={close}>
      <TextArea
        label="Your comment"
        name="text"
        hint="The agent never reads this. @name notifies an approver."
        required
        autoFocus
        {...draft.bind("Comment")}
      />
    </Form>
  );
}

/** Refetches when `eventCount` changes. Renders nothing for a user who may not read comments. */
export function Comments({ id, eventCount }: { id: string; eventCount: number }) {
  const path = getRequestRoute(id, "/comments");
  const { data, error } = useApiQuery<CommentList>(path, { revision: eventCount });
  if (!data) return error?.isPermanent ? null : <ErrorAlert error={error} />;
  if (!data.items.length && !data.can.comment) return null;
  return (
    <Card title="Comments">
      {data.items.map(({ seq, by, at, version, text, mentions }) => (
        <article key={seq}>
          <small>
            <Text>{by}</Text>, <Timestamp at={at} />, version {version}
            {mentions.length > 0 && <Text>{`, mentions ${mentions.join(", ")}`}</Text>}
          </small>
          <blockquote>{text === undefined ? <em>Erased or redacted</em> : <Text>{text}</Text>}</blockquote>
        </article>
      ))}
      {data.can.comment && (
        <div>
          <FormToggle label="Add a comment">{(close) => <CommentForm path={path} close={close} />}</FormToggle>
        </div>
      )}
    </Card>
  );
}
