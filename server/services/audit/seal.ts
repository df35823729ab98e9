// A seal covers the previous seal and the events written since.
import { computeDigest } from "../../../nodes/common/json.js";
import { decodeEvent } from "../../store/codecs/history.js";
import type { Queryable } from "../../store/db.js";
import { advanceSealHorizon, findUnsealedBatch, resetTransactionIds, type Seal, storeSeal } from "../../store/seals.js";
import { computeSealMark, tryParse } from "./chain.js";
import type { SealKey } from "./key.js";

const MAX_EVENTS_PER_SEAL = 2000;

export const computeSealHash = (
  { number, at, key, adopts, link, entries }: Omit<Seal, "hash" | "mac">,
  previous: string,
) => computeDigest({ number, at, key, adopts, link, entries, previous });

/** An anchor is kept outside the database, and identifies a seal and all earlier ones. */
export const formatAnchor = ({ number, hash }: Pick<Seal, "number" | "hash">) => `${number}:${hash}`;

/** Creates the next seal, if there are unsealed events. `hasMore` is true if unsealed events may remain. */
export async function createNextSeal(
  db: Queryable,
  key: SealKey,
  adopts = false,
): Promise<{ seal?: Seal; hasMore: boolean }> {
  const unsealedBatch = await findUnsealedBatch(db, MAX_EVENTS_PER_SEAL);
  if (!unsealedBatch) throw new Error("The head row of the seal chain is missing.");
  const { head, now, moved, requests, sealedBelow, more } = unsealedBatch;
  if (moved) return resetTransactionIds(db).then(() => ({ hasMore: true }));
  if (!requests.length && !adopts) {
    if (unsealedBatch.behind) await advanceSealHorizon(db, sealedBelow);
    return { hasMore: false };
  }

  const entries = requests.map(({ id, first, last, tenant, event }) => {
    const mark = computeSealMark(
      tenant,
      tryParse(() => decodeEvent(event)),
    );
    return { id, first, last, mark };
  });
  // `link` identifies the head that this seal extends, so that a forged head remains detectable.
  const body = { number: head.number + 1, at: now, key: key.id, adopts, link: computeDigest(head.token), entries };
  const hash = computeSealHash(body, head.hash);
  const seal = { ...body, hash, mac: key.sign("seal", hash) };
  return (await storeSeal(db, seal, key.sign("head", hash), sealedBelow)) ? { seal, hasMore: more } : { hasMore: true };
}

/** The age in seconds of the oldest event that no seal covers. */
export async function getSealDelay(db: Queryable): Promise<number> {
  const unsealedBatch = await findUnsealedBatch(db, 1);
  const oldest = unsealedBatch?.requests[0];
  return unsealedBatch && oldest ? Math.max(0, unsealedBatch.now - decodeEvent(oldest.event).at) / 1000 : 0;
}

/** Creates a seal that endorses all earlier ones, whichever key signed them. Returns its anchor. */
export async function adoptSeals(db: Queryable, key: SealKey): Promise<string> {
  for (;;) {
    const { seal } = await createNextSeal(db, key, true);
    if (seal) return formatAnchor(seal);
  }
}
