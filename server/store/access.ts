// The history of access to accounts and keys: grants, revocations, audit events and notifications.
import type { User } from "../../nodes/domain/schemas.js";
import { decodeEvent } from "./codecs/history.js";
import type { Queryable } from "./db.js";
import { appendOperation, type OperationInput } from "./operations.js";

/** The outbox channel of notifications about accounts and keys. */
export const ACCOUNT_CHANNEL = "account-email";

/** Who changes an account or key, and how. */
export interface ChangeContext {
  /** Absent for an operator, who acts by CLI or in code. */
  user?: User;
  channel: string;
  /** Whether mail is configured, so that a queued notification can be delivered. */
  notify: boolean;
}

export type AccessHistory = Required<Pick<User, "grants" | "revocations">>;

/** The columns of an `AccessHistory`. Each parameter is a SQL expression. */
export const selectAccessHistory = (credentialIds: string, tenant: string, userId: string) => `
  (select coalesce(json_agg(json_build_object('by', g.granted_by, 'at', {schema}.to_ms(g.at))), '[]')
   from {schema}.grants g where g.credential_id in (${credentialIds})) as grants,
  (select coalesce(json_agg(json_strip_nulls(json_build_object('role', nullif(r.role, ''), 'at', {schema}.to_ms(r.at)))), '[]')
   from {schema}.revocations r where r.tenant = ${tenant} and r.user_id = ${userId}) as revocations`;

/** Records a grant by the acting user, who passes on their own grants. An operator's change records none. */
export async function recordGrant(tx: Queryable, credentialId: string, { user }: ChangeContext) {
  if (!user) return;
  const grants = [{ by: user.person ?? user.id }, ...(user.grants ?? [])];
  await tx.query(
    `insert into {schema}.grants as stored
     select $1::text, g."by", max(coalesce({schema}.from_ms(g.at), {schema}.now()))
     from json_to_recordset($2) as g ("by" text, at float8) group by g."by"
     on conflict (credential_id, granted_by) do update set at = greatest(stored.at, excluded.at)`,
    [credentialId, JSON.stringify(grants)],
  );
}

/** Records that `userIds` lost `roles`, or all access if `roles` is omitted. */
export const recordRevocations = (tx: Queryable, tenant: string, userIds: string[], roles = [""]) =>
  tx.query(
    `insert into {schema}.revocations
     select $1::text, user_id, role, {schema}.now() from unnest($2::text[]) user_id, unnest($3::text[]) role order by 2, 3
     on conflict (tenant, user_id, role) do update set at = excluded.at`,
    [tenant, [...new Set(userIds)], [...new Set(roles)]],
  );

interface AccessChange extends Pick<OperationInput, "tenant" | "targetId" | "facts"> {
  type: `${"account" | "key"}.${string}`;
  /** The person affected. One whose id is not an email address is not notified. */
  recipient?: string | null;
}

/** Appends the audit event of a change and queues its notification, in the transaction of the change. */
export async function recordChange(tx: Queryable, context: ChangeContext, { recipient, ...change }: AccessChange) {
  const chainId = await appendOperation(tx, { ...change, actor: context.user?.id, channel: context.channel });
  if (!context.notify || !recipient?.includes("@")) return;
  await tx.query(
    `insert into {schema}.outbox (request_id, tenant, channel, seq, event, version, recipient, address)
     select id, tenant, $2, seq, $3, 0, $4, $4 from {schema}.operation_chains where id = $1`,
    [chainId, ACCOUNT_CHANNEL, change.type, recipient],
  );
}

/** The audit event that an account notification reports. */
export async function readAccessEvent<Event>(db: Queryable, chainId: string, seq: number) {
  const sql = "select body from {schema}.events where request_id = $1 and seq = $2";
  const [row] = await db.query<{ body: string }>(sql, [chainId, seq]);
  return row && (decodeEvent<string>({ body: row.body, content: null }) as Event);
}
