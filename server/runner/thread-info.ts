import { toPublicThreadId } from "../../nodes/domain/thread-id.js";
import type { Thread } from "../store/types.js";

/** The thread fields that are passed to the service's hooks. */
export interface ThreadInfo {
  id: string;
  graph: string;
  subject?: string;
  tenant?: string;
  /** The id of the user who started the thread. */
  starter: string;
}

export const toThreadInfo = ({ id, graph, subject, tenant, state }: Thread): ThreadInfo => ({
  id: toPublicThreadId(id),
  graph,
  subject,
  tenant: tenant || undefined,
  starter: state.starter.id,
});
