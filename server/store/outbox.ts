// The outbox: queued notifications and the delivery log.
import { validate as isUuid } from "uuid";
import type { z } from "zod";
import type { EventType } from "../../nodes/domain/schemas.js";
import type { NotificationQuery, NotificationStatus } from "../common/schemas/notifications.js";
import { decodeEvent, type EventRow, versionCodec } from "./codecs/history.js";
import type { Queryable } from "./db.js";
import { createInvalidCursorError } from "./requests.js";

export interface Notification {
  id: string;
  /** A sequence number. */
  n: number;
  requestId: string;
  tenant: string;
  channel: string;
  seq: number;
  event: EventType;
  version: number;
  recipient: string | null;
  address: string | null;
  lane: string;
  status: NotificationStatus;
  cause: string | null;
  attempts: number;
  resends: number;
  lease: string | null;
  providerId: string | null;
  createdAt: number;
  dueAt: number | null;
  sentAt: number | null;
}

export const NOTIFICATION_COLUMNS = `o.id, o.n::float8 as n, o.request_id as "requestId", o.tenant, o.channel, o.seq, o.event, o.version,
  o.recipient, o.address, o.lane, o.status, o.cause, o.attempts, o.resends, o.lease, o.provider_id as "providerId",
  {schema}.to_ms(o.created_at) as "createdAt", {schema}.to_ms(o.due_at) as "dueAt", {schema}.to_ms(o.sent_at) as "sentAt"`;

const NOW = "(select {schema}.now())";
const MS = "::float8 * interval '1 ms'";
const MAX_PARTITION_ROWS = 500;

/** Leases the partitions that have been due longest, each with its own lease. A recipient's partition is leased whole. */
export function leaseNotifications(
  db: Queryable,
  channel: string,
  capacity: { lanes: number; busy: string[]; ms: number },
) {
  return db.query<Notification>(
    `with lanes as materialized (
       select lane, gen_random_uuid() as lease from (
         select lane, due_at from {schema}.outbox
         where channel = $1 and due_at <= ${NOW} and lane <> all($3) order by due_at limit 200) as due
       group by lane order by min(due_at) limit $2
     ), taken as materialized (
       select free.id, lanes.lease from lanes, lateral (
         select id from {schema}.outbox
         where channel = $1 and lane = lanes.lane and due_at is not null
           and (due_at <= ${NOW} or (recipient is not null and lease is null))
         order by n limit ${MAX_PARTITION_ROWS} for no key update skip locked) as free
     )
     update {schema}.outbox o set lease = taken.lease, due_at = ${NOW} + $4${MS}, attempts = attempts + 1
     from taken where o.id = taken.id and o.id = any(array(select id from taken)) returning ${NOTIFICATION_COLUMNS}`,
    [channel, capacity.lanes, capacity.busy, capacity.ms],
  );
}

export const renewLeases = (db: Queryable, leases: string[], leaseMs: number) =>
  db.query(
    `update {schema}.outbox set due_at = ${NOW} + $2${MS} where id = any(array(
       select id from {schema}.outbox where lease = any($1) for no key update skip locked))`,
    [leases, leaseMs],
  );

export interface DeliveryResult {
  id: string;
  lease: string | null;
  status: NotificationStatus;
  cause?: string;
  /** Milliseconds until the next attempt, if `status` is `queued`. */
  delay?: number;
  providerId?: string;
}

/** Records each result, unless another dispatcher has acquired the lease. */
export const endAttempts = (db: Queryable, results: DeliveryResult[]) =>
  db.query(
    `update {schema}.outbox o set
       status = e.status, cause = e.cause, lease = null, provider_id = coalesce(e."providerId", provider_id),
       due_at = case when e.status = 'queued' then ${NOW} + e.delay${MS} end,
       sent_at = case when e.status = 'sent' then ${NOW} end
     from json_to_recordset($2) as e (id uuid, lease uuid, status text, cause text, delay float8, "providerId" text)
     where o.id = any($1) and o.id = e.id and o.lease = e.lease`,
    [results.map(({ id }) => id), JSON.stringify(results)],
  );

/** Fails notifications that have been due for a day on a channel that is not in `channels`. */
export const abandonNotifications = (db: Queryable, channels: string[]) =>
  db.query(
    `update {schema}.outbox set status = 'failed', cause = 'Its channel is no longer configured.', due_at = null
     where due_at < ${NOW} - interval '1 day' and channel <> all($1)`,
    [channels],
  );

/** Reads a notification's event and version. */
export async function readNotifiedEvent(db: Queryable, { requestId, seq, version }: Notification) {
  const [row] = await db.query<EventRow & { version: string }>(
    `select e.body, null as content, v.body as version from {schema}.events e, {schema}.versions v
     where e.request_id = $1 and e.seq = $2 and v.request_id = $1 and v.version = $3`,
    [requestId, seq, version],
  );
  return row && { event: decodeEvent(row), version: versionCodec.decode(row.version) };
}

export async function readNotification(db: Queryable, id: string): Promise<Notification | undefined> {
  if (!isUuid(id)) return undefined;
  return (await db.query<Notification>(`select ${NOTIFICATION_COLUMNS} from {schema}.outbox o where id = $1`, [id]))[0];
}

export const listRequestNotifications = (db: Queryable, requestId: string) =>
  db.query<Notification>(`select ${NOTIFICATION_COLUMNS} from {schema}.outbox o where request_id = $1 order by o.n`, [
    requestId,
  ]);

/** Lists a tenant's notifications, newest first. */
export async function listNotifications(db: Queryable, tenant: string, query: z.output<typeof NotificationQuery>) {
  const { status, channel, cursor, limit = 50 } = query;
  if (cursor && !/^\d{1,15}$/.test(cursor)) throw createInvalidCursorError();
  const rows = await db.query<Notification>(
    `select ${NOTIFICATION_COLUMNS} from {schema}.outbox o
     where tenant = $1 and ($2::text is null or status = $2) and ($3::text is null or channel = $3)
       and ($4::bigint is null or o.n < $4)
     order by o.n desc limit $5`,
    [tenant, status, channel, cursor, limit + 1],
  );
  const items = rows.slice(0, limit);
  return { items, cursor: rows.length > limit ? String(items.at(-1)?.n) : null };
}

/** Requeues a notification. A queued one only becomes due immediately, so that a repeated call sends one message. */
export async function requeueNotification(db: Queryable, id: string): Promise<Notification | undefined> {
  await db.query(
    `update {schema}.outbox set
       resends = resends + (status <> 'queued')::integer,
       attempts = case when status = 'queued' then attempts else 0 end,
       provider_id = case when status = 'queued' then provider_id end,
       message_key = case when status = 'queued' then message_key end,
       status = 'queued', cause = null, sent_at = null, due_at = ${NOW}
     where id = $1 and lease is null`,
    [id],
  );
  return readNotification(db, id);
}

/** Deletes the notifications of these requests, with their reply tokens. */
export async function deleteNotifications(db: Queryable, requestIds: string[]): Promise<void> {
  await db.query("delete from {schema}.outbox where request_id = any($1)", [requestIds]);
}

export async function readOutboxLag(db: Queryable): Promise<{ queued: number; oldestMs: number; failed: number }> {
  const [row] = await db.query<{ queued: number; oldestMs: number; failed: number }>(
    `select count(*)::integer as queued,
       coalesce({schema}.to_ms(${NOW}) - {schema}.to_ms(min(created_at)), 0) as "oldestMs",
       (select count(*)::integer from {schema}.outbox where status in ('failed', 'bounced')) as failed
     from {schema}.outbox where due_at is not null`,
  );
  return row ?? { queued: 0, oldestMs: 0, failed: 0 };
}
