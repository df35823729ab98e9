// Format 2 is not released yet, so its parts can still change. They run in this order.

import { accessControl } from "./access-control.js";
import { callerLimits } from "./caller-limits.js";
import { changeRequests } from "./change-requests.js";
import { crashCount } from "./crash-count.js";
import { endpointStates } from "./endpoint-states.js";
import { langGraphApi } from "./langgraph-api.js";
import { operationChains } from "./operation-chains.js";
import { requestIndex } from "./request-index.js";
import { restoreDetection } from "./restore-detection.js";
import { sensitiveVersions } from "./sensitive-versions.js";
import { streams } from "./streams.js";
import { threadIds } from "./thread-ids.js";
import { threadList } from "./thread-list.js";

export const format2Migration = [
  operationChains,
  callerLimits,
  restoreDetection,
  crashCount,
  accessControl,
  sensitiveVersions,
  threadIds,
  streams,
  requestIndex,
  threadList,
  changeRequests,
  langGraphApi,
  endpointStates,
].join("\n");
