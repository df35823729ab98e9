// Audit events of accounts, keys and threads. They share the table, hash function and seals of requests' events.
import { randomBytes } from "node:crypto";
import { v5 as uuidFromName } from "uuid";
import { computeDigest, toCanonicalJson } from "../../nodes/common/json.js";
import { computeEventHash, type RequestEvent } from "../../nodes/domain/request.js";
import { toPublicThreadId } from "../../nodes/domain/thread-id.js";
import { encodeEvent } from "./codecs/history.js";
import type { Queryable } from "./db.js";

export type TargetKind = "account" | "key" | "thread";

/** What an operation changed. Each target has one hash chain. */
export interface OperationTarget {
  tenant: string;
  kind: TargetKind;
  targetId: string;
}

export interface OperationInput extends Omit<OperationTarget, "kind"> {
  /** The target's kind and a past participle, such as `key.revoked`. */
  type: `${TargetKind}.${string}`;
  /** Absent where no user acted, as in a CLI command. */
  actor?: string;
  channel?: string;
  /** Hashed, exported and never erased: ids, roles and flags. No secret and no free text. */
  facts?: Record<string, unknown>;
  /** Free text. Erasable, and never exported. */
  content?: Record<string, unknown>;
}

export type OperationEvent = Omit<RequestEvent, "type"> & Pick<OperationInput, "type">;

export interface OperationChain extends OperationTarget {
  seq: number;
  head: string;
}

export const getThreadTarget = ({ tenant, id }: { tenant: string; id: string }): OperationTarget => ({
  tenant,
  kind: "thread",
  targetId: toPublicThreadId(id),
});

const CHAIN_ID_NAMESPACE = "6d1f0c0e-5a53-4b0b-9d0a-3f6e8c1b7a42";

/** Derived from the target, so that every event's hash also covers the target. */
export const computeChainId = ({ tenant, kind, targetId }: OperationTarget) =>
  uuidFromName(toCanonicalJson([tenant, kind, targetId]), CHAIN_ID_NAMESPACE);

/**
 * Appends an event to its target's chain, and returns the chain's id. `tx` must be the transaction that makes the
 * change. The chain stays locked until it ends, so lock the target's own row first.
 */
export async function appendOperation(tx: Queryable, input: OperationInput): Promise<string> {
  const { tenant, targetId, type, actor, channel, content = {} } = input;
  const kind = type.split(".")[0] as TargetKind;
  const chainId = computeChainId({ tenant, kind, targetId });
  const [chain] = await tx.query<{ seq: number; head: string; at: number }>(
    `insert into {schema}.operation_chains as c (id, tenant, kind, target_id, seq) values ($1, $2, $3, $4, 1)
     on conflict (id) do update set seq = c.seq + 1 returning seq, head, {schema}.to_ms({schema}.now()) as at`,
    [chainId, tenant, kind, targetId],
  );
  if (!chain) throw new Error(`The upsert of operation chain ${chainId} returned no row.`);
  // The salt is erased with the content, after which contentDigest cannot confirm a guess.
  const hasContent = Object.values(content).some((value) => value !== undefined);
  const salted = hasContent ? { salt: randomBytes(16).toString("base64url"), value: content } : undefined;
  const facts = { ...input.facts, [`${kind}Id`]: targetId, channel };
  // `version` and `digest` keep the shape that consumers of the feed expect of every event.
  const body = { seq: chain.seq, at: chain.at, type, version: 0, digest: "", actor, facts };
  const event = { ...body, contentDigest: salted && computeDigest(salted) };
  const hash = computeEventHash(chainId, chain.head, event);
  const row = encodeEvent({ ...event, hash, content: salted });
  await tx.query(
    `with chain as (update {schema}.operation_chains set head = $3 where id = $1)
     insert into {schema}.events (request_id, seq, body, content) values ($1, $2, $4, $5)`,
    [chainId, chain.seq, hash, row.body, row.content],
  );
  return chainId;
}
