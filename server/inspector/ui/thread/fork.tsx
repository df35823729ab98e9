import { useState } from "react";
import { useLocation } from "wouter";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { getThreadPath, useApiMutation } from "../api.js";
import { getOwnProperty, isRecord } from "../format.js";
import { Form, FormToggle, Input, Select, TextArea } from "../parts/form.js";
import { QueryBoundary } from "../parts/layout.js";
import { isTerminal } from "./path.js";
import { getThreadRoute, useGraph, useThreadState } from "./queries.js";

interface Props {
  thread: ThreadView;
  /** Default: the checkpoint before the thread's last call. */
  checkpointId?: string;
  /** The nodes whose results the checkpoint holds. LangGraph cannot infer `asNode` from several. */
  lastNodes?: string[];
}
type FormProps = Props & { onCancel: () => void };

export const ReasonInput = ({ hint = "For the audit log." }) => (
  <Input label="Reason" name="reason" placeholder="Optional" hint={hint} autoFocus />
);

function useFork({ id }: ThreadView) {
  const [, navigate] = useLocation();
  return useApiMutation<{ id: string }>(getThreadRoute(id, "/fork"), (fork) => navigate(getThreadPath(fork.id)));
}

function ForkForm({ thread, checkpointId, onCancel }: FormProps) {
  const fork = useFork(thread);
  return (
    <Form
      submit="Create fork"
      mutation={fork}
      onSubmit={({ reason }) => fork.mutate({ checkpointId, reason })}
      onCancel={onCancel}
    >
      <ReasonInput hint="The fork is a new thread, and this one is unchanged." />
    </Form>
  );
}

/** Returns the keys of the JSON object in `text` whose values differ from those in `values`. */
function parseStateUpdate(values: unknown, text: string): { update?: object; error?: string } {
  let edited: unknown;
  try {
    edited = JSON.parse(text);
  } catch (error) {
    return { error: `That is not JSON: ${(error as Error).message}` };
  }
  if (!isRecord(edited)) return { error: "The state must be a JSON object." };
  const removedKey = Object.keys(Object(values)).find((key) => !Object.hasOwn(edited, key));
  if (removedKey) return { error: `The key ${JSON.stringify(removedKey)} cannot be removed. Set it to null instead.` };
  const changed = Object.entries(edited).filter(
    ([key, value]) => JSON.stringify(value) !== JSON.stringify(getOwnProperty(values, key)),
  );
  return changed.length ? { update: Object.fromEntries(changed) } : {};
}

function StateEditor({ thread, checkpointId, values, lastNodes = [], onCancel }: FormProps & { values: unknown }) {
  const fork = useFork(thread);
  const nodes = useGraph(thread.id).data?.nodes.filter((node) => !isTerminal(node));
  const [text, setText] = useState(() => JSON.stringify(values, null, 2));
  const { update, error } = parseStateUpdate(values, text);
  return (
    <Form
      submit="Create fork"
      mutation={fork}
      disabled={!update}
      onSubmit={({ asNode, reason }) => fork.mutate({ checkpointId, values: update, asNode, reason })}
      onCancel={onCancel}
    >
      <TextArea
        label="State"
        className="mono"
        spellCheck={false}
        autoFocus
        value={text}
        error={error}
        hint="Each changed key goes through its reducer: a message replaces the one with its id, and a list that appends needs only its new items."
        onChange={({ target }) => setText(target.value)}
      />
      <Select
        label="Continue after"
        name="asNode"
        defaultValue={lastNodes.length > 1 ? lastNodes[0] : ""}
        hint="The fork follows the edges of this node only."
      >
        {lastNodes.length < 2 && <option value="">The node that ran last</option>}
        {nodes?.map((node) => (
          <option key={node} value={node}>
            {node}
          </option>
        ))}
      </Select>
      <Input label="Reason" name="reason" placeholder="Optional" />
    </Form>
  );
}

function EditForm(props: FormProps) {
  const state = useThreadState(props.thread, { checkpointId: props.checkpointId });
  return <QueryBoundary query={state}>{({ values }) => <StateEditor {...props} values={values} />}</QueryBoundary>;
}

export const ForkToggle = (props: Props) => (
  <FormToggle label={props.checkpointId ? "Fork from here" : "Fork"}>
    {(close) => <ForkForm {...props} onCancel={close} />}
  </FormToggle>
);

export const ForkControls = (props: Required<Props>) => (
  <div className="buttons">
    <ForkToggle {...props} />
    {props.thread.can.inspect && props.thread.graph !== "$call" && (
      <FormToggle label="Edit state and fork">{(close) => <EditForm {...props} onCancel={close} />}</FormToggle>
    )}
  </div>
);
