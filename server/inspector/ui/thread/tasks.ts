import type { StateView } from "../../../common/schemas/threads.js";
import { getOwnProperty } from "../format.js";

type Task = StateView["tasks"][number];

/** The tasks of `state` and of its subgraphs' states, each with its node path. */
export function listTasks(state: unknown, parentPath: string[] = []): (Task & { path: string[] })[] {
  const tasks = (getOwnProperty(state, "tasks") ?? []) as Task[];
  return tasks.flatMap((task) => {
    const path = [...parentPath, task.name];
    return [{ ...task, path }, ...listTasks(task.state, path)];
  });
}

export const listFinishedTasks = (state: unknown) => listTasks(state).filter(({ result }) => result !== undefined);
