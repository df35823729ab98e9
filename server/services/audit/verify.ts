import { computeDigest } from "../../../nodes/common/json.js";
import type { AuditVerificationView, IntegrityViolation } from "../../common/schemas/audit.js";
import { iterateChains, readChain } from "../../store/chains.js";
import type { Queryable } from "../../store/db.js";
import { readSealHead, readSeals } from "../../store/seals.js";
import { toIsoTime } from "../requests/views.js";
import { checkRequestChain } from "./chain.js";
import type { SealKey } from "./key.js";
import { checkOperationChain } from "./operation-chain.js";
import { computeSealHash, formatAnchor } from "./seal.js";

const SEALS_PER_PAGE = 100;
const MAX_LISTED_FAULTS = 1000;

type StoredSeal = Awaited<ReturnType<typeof readSeals>>[number];

/** If another key signed `seal`, only its hash is checked. */
const isSealValid = (seal: StoredSeal, key: SealKey) =>
  computeSealHash(seal, seal.previous ?? "") === seal.hash &&
  (seal.key !== key.id || key.sign("seal", seal.hash) === seal.mac);

const createSealChangedViolation = (seal: number): IntegrityViolation => ({
  code: "seal_changed",
  detail: `Seal ${seal} was changed, or a request was removed from it.`,
  seal,
});

/** Verifies one request's audit log. Only `verifyAuditLog` detects a deleted request or seal. */
export async function verifyRequest(db: Queryable, key: SealKey, requestId: string): Promise<AuditVerificationView> {
  const stored = await readChain(db, requestId);
  const verification = checkRequestChain(stored);
  const entry = stored.sealed.at(-1);
  const [seal] = entry ? await readSeals(db, entry.seal, entry.seal, 1) : [];
  if (entry && !(seal && isSealValid(seal, key))) verification.faults.push(createSealChangedViolation(entry.seal));
  const keyed = key.id !== "" && seal?.key === key.id;
  const sealed = entry && seal ? { seal: seal.number, through: entry.last, at: toIsoTime(seal.at), keyed } : null;
  return { requestId, intact: !verification.faults.length, keyed: key.id !== "", ...verification, sealed };
}

export interface VerificationReport {
  intact: boolean;
  /** Whether it was checked with a key. Without one, an attacker could have resealed a modified log. */
  keyed: boolean;
  requests: number;
  erased: number;
  events: number;
  /** How many of the events are operations on accounts, keys and threads. */
  operations: number;
  /** Events that no seal covers yet. */
  unsealed: number;
  seals: number;
  firstSealAt?: string;
  anchor?: string;
  faultCount: number;
  /** At most `MAX_LISTED_FAULTS`. */
  faults: IntegrityViolation[];
}

/** Verifies the whole audit log. `anchor`, from an earlier check or the process log, must match a seal. */
export async function verifyAuditLog(db: Queryable, key: SealKey, anchor?: string): Promise<VerificationReport> {
  const counts = { requests: 0, erased: 0, events: 0, operations: 0, unsealed: 0, seals: 0, faultCount: 0 };
  const report: VerificationReport = { intact: true, keyed: key.id !== "", ...counts, faults: [] };
  const addViolation = (violation: IntegrityViolation) => {
    report.intact = false;
    if (++report.faultCount <= MAX_LISTED_FAULTS) report.faults.push(violation);
  };
  await checkSeals(db, key, anchor, report, addViolation);
  for await (const stored of iterateChains(db)) {
    const eventCount = stored.events.length;
    if (stored.chain) {
      checkOperationChain(stored, stored.chain).forEach(addViolation);
      report.operations += eventCount;
    }
    if (stored.request || !stored.chain) {
      const { faults, erased } = checkRequestChain(stored);
      faults.forEach(addViolation);
      report.requests++;
      report.erased += Number(erased);
    }
    report.events += eventCount;
    report.unsealed += Math.max(0, eventCount - (stored.sealed.at(-1)?.last ?? 0));
  }
  return report;
}

async function checkSeals(
  db: Queryable,
  key: SealKey,
  anchor: string | undefined,
  report: VerificationReport,
  addViolation: (violation: IntegrityViolation) => void,
) {
  const { head, last } = await readSealHead(db);
  const addMissingSeal = (seal: number, detail: string) => addViolation({ code: "seal_missing", detail, seal });
  /** The token is unknown after a seal signed by another key. */
  let previousSeal: { number: number; hash: string; token?: string } = { number: 0, hash: "", token: "" };
  let otherKeyRange: { from: number; to: number } | undefined;
  let isAnchorFound = anchor === undefined;

  while (previousSeal.number < last) {
    const page = await readSeals(db, previousSeal.number + 1, last, SEALS_PER_PAGE);
    if (!page.length) break;
    for (const seal of page) {
      const { number, hash } = seal;
      const isSameKey = seal.key === key.id;
      if (number !== previousSeal.number + 1)
        addMissingSeal(previousSeal.number + 1, `Seal ${previousSeal.number + 1} is missing.`);
      else if (!isSealValid(seal, key)) addViolation(createSealChangedViolation(number));
      else if (previousSeal.token !== undefined && computeDigest(previousSeal.token) !== seal.link) {
        addMissingSeal(number, `Seals were deleted before seal ${number} was created.`);
      }
      if (!isSameKey) otherKeyRange = { from: otherKeyRange?.from ?? number, to: number };
      else if (seal.adopts) otherKeyRange = undefined;
      isAnchorFound ||= formatAnchor(seal) === anchor;
      previousSeal = { number, hash, token: isSameKey ? key.sign("head", hash) : undefined };
      report.seals++;
      report.firstSealAt ??= toIsoTime(seal.at);
      report.anchor = formatAnchor(seal);
    }
  }
  if (
    head?.number !== previousSeal.number ||
    head.hash !== previousSeal.hash ||
    (previousSeal.token ?? head.token) !== head.token
  ) {
    addMissingSeal(previousSeal.number + 1, `Seals after seal ${previousSeal.number} were deleted.`);
  }
  if (!isAnchorFound) addViolation({ code: "seal_missing", detail: `No seal matches the anchor ${anchor}.` });
  if (otherKeyRange) {
    const detail = `Seals ${otherKeyRange.from} to ${otherKeyRange.to} cannot be verified: not all were signed with this key.`;
    addViolation({ code: "other_key", detail, seal: otherKeyRange.from });
  }
}
