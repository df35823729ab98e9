// A call that the policy allows ends its run, so that its request is stored before it executes. The next run starts
// from the checkpoint, which omits `UntrackedValue` channels, so their values are passed to it in memory.
import type { Untyped } from "../../common/types.js";

type Write = [taskId: string, channel: string, value: unknown];

/** For each paused checkpoint, its untracked values, and the untracked writes of the tasks that finished since. */
export type UntrackedValues = Map<string, { values: [channel: string, value: unknown][]; writes: Write[] }>;

const listUntrackedChannels = (loop: Untyped) =>
  Object.keys(loop.channels).filter((name) => loop.channels[name].lc_graph_name === "UntrackedValue");

function restoreValues(saved: UntrackedValues, loop: Untyped) {
  const { values = [], writes = [] } = saved.get(loop.checkpoint.id) ?? {};
  saved.delete(loop.checkpoint.id);
  if (!loop.isResuming) return;
  for (const [name, value] of values) loop.channels[name].update([value]);
  loop.checkpointPendingWrites.push(...writes);
}

function saveValues(saved: UntrackedValues, loop: Untyped) {
  const names = listUntrackedChannels(loop);
  const values = names.flatMap((name): [string, unknown][] =>
    loop.channels[name].isAvailable() ? [[name, loop.channels[name].get()]] : [],
  );
  const writes = Object.values<Untyped>(loop.tasks).flatMap(({ id, writes: taskWrites }) =>
    taskWrites.flatMap(([name, value]: [string, unknown]) => (names.includes(name) ? [[id, name, value]] : [])),
  );
  if (values.length || writes.length) saved.set(loop.checkpoint.id, { values, writes });
}

/** Runs a graph's `loop` with the values that it had when it paused, and saves them if it pauses again. */
export async function withUntrackedValues(saved: UntrackedValues | undefined, loop: Untyped, runLoop: () => unknown) {
  if (!saved || !loop.hasUntrackedChannels) return runLoop();
  restoreValues(saved, loop);
  try {
    return await runLoop();
  } finally {
    if (loop.status !== "done") saveValues(saved, loop);
  }
}
