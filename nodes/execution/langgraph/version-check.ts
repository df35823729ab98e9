// A release inside the peer ranges can still change private API, so start-up probes one that has not been tested.
import core from "@langchain/core/package.json" with { type: "json" };
import { Annotation, interrupt, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import langgraph from "@langchain/langgraph/package.json" with { type: "json" };
import { getErrorMessage } from "../../common/errors.js";
import { type GuardContext, guardStorage } from "../guard.js";
import {
  createCheckpointerConfig,
  getTaskInput,
  getTaskLocation,
  mergeAmbientConfig,
  runDetached,
  streamChunks,
} from "./config.js";
import { listPendingTargets } from "./graph-targets.js";
import { installGuards } from "./install-guards.js";
import { createUnsupportedVersionError } from "./intercept.js";
import { walkGraph } from "./structure.js";

export const TESTED_VERSIONS = "@langchain/langgraph 1.8.3 with @langchain/core 1.5.7";

/** Runs a one-node graph to an interrupt, in memory. Returns whether each contract holds. */
async function probeContracts(): Promise<Record<string, boolean>> {
  const saver = new MemorySaver();
  const configurable = createCheckpointerConfig(saver, "probe");
  const contracts: Record<string, boolean> = { "node execution": false };
  function runNode(state: object) {
    const config = mergeAmbientConfig();
    const { checkpointId, task, tasks, node } = getTaskLocation(config);
    Object.assign(contracts, {
      "node execution": true,
      checkpoint_map: Boolean(checkpointId),
      checkpoint_ns: node === "probe" && tasks[0] === task,
      __pregel_scratchpad: getTaskInput(config) === state,
      __pregel_abort_signals: Boolean(config.configurable?.__pregel_abort_signals),
      _executeTasksWithRetry: guardStorage.getStore()?.unsupportedOption?.name === "timeout",
    });
    return interrupt(null);
  }
  const graph = new StateGraph(Annotation.Root({ value: Annotation }))
    .addNode("probe", runNode, { timeout: 60_000 })
    .addEdge(START, "probe")
    .compile({ name: "countersign version check" });
  installGuards(graph);
  const options = { configurable, signal: new AbortController().signal };
  await guardStorage.run({} as GuardContext, () => Array.fromAsync(streamChunks(graph, { value: 1 }, options)));
  const tuple = await saver.getTuple({ configurable });
  const targets = listPendingTargets("", Object.entries(tuple?.checkpoint.channel_values ?? {}));
  return {
    ...contracts,
    __pregel_checkpointer: Boolean(tuple),
    __interrupt__: tuple?.pendingWrites?.[0]?.[1] === "__interrupt__",
    "branch:to": targets[0]?.name === "probe",
    PregelNode: walkGraph(graph).some(({ unsupportedOption }) => unsupportedOption?.name === "timeout"),
  };
}

/** Rejects if `versions` are untested and fail the probe. The tested versions cost nothing. */
export async function assertCompatibleVersions(
  versions = `@langchain/langgraph ${langgraph.version} with @langchain/core ${core.version}`,
): Promise<void> {
  if (versions === TESTED_VERSIONS) return;
  const contracts = await runDetached(probeContracts).catch((error) => {
    throw createUnsupportedVersionError(
      `${versions} threw "${getErrorMessage(error)}" (tested: ${TESTED_VERSIONS})`,
      error,
    );
  });
  const failedContracts = Object.keys(contracts).filter((name) => !contracts[name]);
  if (failedContracts.length)
    throw createUnsupportedVersionError(
      `${versions} changed ${failedContracts.join(", ")} (tested: ${TESTED_VERSIONS})`,
    );
}
