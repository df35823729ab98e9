// Verifies the hash chain of an account, key or thread.
import { computeDigest } from "../../../nodes/common/json.js";
import type { IntegrityViolation } from "../../common/schemas/audit.js";
import type { StoredChain } from "../../store/chains.js";
import { computeChainId, type OperationChain, type OperationEvent } from "../../store/operations.js";
import { checkEventChain } from "./chain.js";

export function checkOperationChain(stored: StoredChain, chain: OperationChain): IntegrityViolation[] {
  const faults: IntegrityViolation[] = [];
  const addViolation = (code: IntegrityViolation["code"], detail: string) =>
    void faults.push({ code, detail: `${detail} (${chain.kind} ${chain.targetId})`, requestId: stored.id });
  const { events, erasure } = checkEventChain<OperationEvent>(stored, chain, addViolation, {
    erasureType: "thread.erased",
    computeContentDigest: computeDigest,
  });
  const last = events.at(-1);
  if (computeChainId(chain) !== stored.id) addViolation("event_changed", "The chain's tenant or target was changed.");
  if (erasure?.facts.intact === false)
    addViolation("event_changed", "The chain was already corrupt when it was erased.");
  if (!faults.length && (last?.seq !== chain.seq || last.hash !== chain.head)) {
    addViolation("event_changed", `The last event does not match the chain head at seq ${chain.seq}.`);
  }
  return faults;
}
