import { type ReactNode, useState } from "react";
import type { StepView } from "../../../common/schemas/inspector.js";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { Changes, diffValues } from "../parts/changes.js";
import { Card, QueryBoundary } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import { Value } from "../parts/value.js";
import { ForkControls } from "./fork.js";
import { formatNodePath, getNodeLabel } from "./path.js";
import { useSteps, useThreadState } from "./queries.js";
import { listFinishedTasks } from "./tasks.js";

const PAGE_SIZE = 10;

type Location = { thread: ThreadView; checkpointNs: string };

const listNodes = (step?: StepView) => [...new Set(step?.tasks.map(({ name }) => name))];
const formatTaskNames = (step: StepView) => listNodes(step).map(getNodeLabel).join(", ");

function describeStep({ source }: StepView, parent: StepView | undefined) {
  if (source === "input") return "Before input";
  if (source === "update") return "State updated";
  if (source === "fork") return "Start of a branch";
  if (!parent) return "After an earlier step";
  return parent.source === "input" ? "Input received" : `After ${formatTaskNames(parent)}`;
}

/** Renders `children` only while it is open, so that a closed one loads nothing. */
function Disclosure(props: { summary: ReactNode; className?: string; children: ReactNode }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details className={props.className} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {isOpen && props.children}
    </details>
  );
}

function StepState({ thread, checkpointNs, step }: Location & { step: StepView }) {
  const state = useThreadState(thread, { checkpointNs, checkpointId: step.id });
  const parent = useThreadState(thread, { checkpointNs, checkpointId: step.parentId, enabled: Boolean(step.parentId) });
  const base = step.parentId ? parent : { data: { values: {} }, error: null };
  return (
    <QueryBoundary query={state}>
      {(snapshot) => (
        <>
          <h3>What changed</h3>
          <QueryBoundary<{ values: unknown }> query={base}>
            {({ values }) => {
              const changes = diffValues(values, snapshot.values);
              return changes.length ? <Changes changes={changes} /> : <p className="muted">Nothing.</p>;
            }}
          </QueryBoundary>
          <Disclosure summary="The whole state">
            <Value of={snapshot.values} />
          </Disclosure>
          {listFinishedTasks(snapshot).map(({ id, path, result }) => (
            <Disclosure key={id} summary={<Text>{`Result of ${formatNodePath(path)}`}</Text>}>
              <Value of={result} />
            </Disclosure>
          ))}
        </>
      )}
    </QueryBoundary>
  );
}

function Step({ step, parent, ...location }: Location & { step: StepView; parent?: StepView }) {
  const { thread, checkpointNs } = location;
  const subgraphTasks = step.tasks.filter((task) => task.checkpointNs);
  const summary = (
    <>
      <span className="mono muted">{step.step}</span>
      <Text>{describeStep(step, parent)}</Text>
      <Timestamp at={step.createdAt} />
    </>
  );
  return (
    <>
      {subgraphTasks.map((task) => (
        <Disclosure key={task.id} className="step subgraph" summary={<Text>{`Subgraph ${task.name}`}</Text>}>
          <div className="nested-steps">
            <StepList thread={thread} checkpointNs={task.checkpointNs ?? ""} />
          </div>
        </Disclosure>
      ))}
      <Disclosure className="step" summary={summary}>
        <div className="stack">
          <small>
            <Text>{step.tasks.length ? `Next: ${formatTaskNames(step)}` : "Nothing runs after this."}</Text>
          </small>
          {thread.can.inspect && <StepState {...location} step={step} />}
          {thread.can.fork && !checkpointNs && (
            <ForkControls thread={thread} checkpointId={step.id} lastNodes={listNodes(parent)} />
          )}
        </div>
      </Disclosure>
    </>
  );
}

function StepList(location: Location) {
  const query = useSteps(location.thread.id, location.checkpointNs);
  const [visibleCount, setVisibleCount] = useState(PAGE_SIZE);
  return (
    <QueryBoundary query={query}>
      {({ steps }) => {
        const stepsById = new Map(steps.map((step) => [step.id, step]));
        function showOlder() {
          setVisibleCount(visibleCount * 2);
          if (visibleCount * 2 >= steps.length && query.hasNextPage) void query.fetchNextPage();
        }
        return (
          <div>
            {!steps.length && <p className="muted">There is no checkpoint yet.</p>}
            {steps.slice(0, visibleCount).map((step) => (
              <Step key={step.id} {...location} step={step} parent={stepsById.get(step.parentId ?? "")} />
            ))}
            {(steps.length > visibleCount || query.hasNextPage) && (
              <button type="button" disabled={query.isFetchingNextPage} onClick={showOlder}>
                Show older
              </button>
            )}
          </div>
        );
      }}
    </QueryBoundary>
  );
}

export const Steps = ({ thread }: { thread: ThreadView }) => (
  <Card title="Checkpoints" aside={<small>Newest first</small>}>
    <StepList thread={thread} checkpointNs="" />
  </Card>
);
