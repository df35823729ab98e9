import { PROPOSAL_GRAPH } from "../../graphs/proposal.js";
import type { ApprovalRequest } from "../../nodes/domain/request.js";
import type { Ledger } from "../../nodes/execution/ports.js";
import { readCallerChanges, readThreadChanges } from "../store/change-requests.js";
import type { Db } from "../store/db.js";

/** How long a change request applies to an external agent's later proposals. */
const PROPOSAL_WINDOW_MS = 24 * 60 * 60 * 1000;

/** Loads the change requests that a call of `action` may respond to, and their revisions. */
export async function loadChangeRequests(db: Db, ledger: Ledger, turnRequests: ApprovalRequest[], action: string) {
  const { id, graph, tenant, subject, turn } = ledger.thread;
  if (graph === PROPOSAL_GRAPH) {
    const [requester, since] = [(await ledger.loadRequester()).id, ledger.now() - PROPOSAL_WINDOW_MS];
    return readCallerChanges(db, { tenant, requester, action, subject, graph, since });
  }
  // A run starts with its turn's denials, so a first turn usually needs no query.
  const mayHaveAny = turn > 0 || turnRequests.some(({ changesRequested }) => changesRequested);
  return mayHaveAny ? readThreadChanges(db, id) : [];
}
