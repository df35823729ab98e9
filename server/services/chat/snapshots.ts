import type { StateSnapshot } from "@langchain/langgraph";
import { isPause } from "../../../nodes/gate.js";
import type { Thread } from "../../store/types.js";
import type { Interrupt } from "./interrupt-service.js";

/** A snapshot without values. With a waiting `thread`, it has a task for each node at which that is paused. */
export function createEmptySnapshot(id: string, thread?: Thread): StateSnapshot {
  const next = thread?.status === "waiting" ? (thread.state.next ?? []) : [];
  return {
    values: {},
    next,
    tasks: next.map((name) => ({ id: name, name, interrupts: [] })),
    config: { configurable: { thread_id: id, checkpoint_ns: "", checkpoint_id: thread?.head } },
  };
}

/** Removes the gates' own interrupts, and adds `approval` to the last task, which is the one that `useStream` reads. */
export function replaceGatePauses(snapshot: StateSnapshot, approval: Interrupt[]): StateSnapshot {
  const tasks = snapshot.tasks.map((task, index) => ({
    ...task,
    state: task.state && "tasks" in task.state ? replaceGatePauses(task.state, []) : task.state,
    interrupts: [
      ...task.interrupts.filter(({ value }) => !isPause(value)),
      ...(index === snapshot.tasks.length - 1 ? approval : []),
    ],
  }));
  return { ...snapshot, tasks };
}
