// The outbox queries for email: recipients, reply tokens and IMAP cursors.
import type { Queryable } from "./db.js";
import { NOTIFICATION_COLUMNS, type Notification } from "./outbox.js";

export interface RecipientAssignment {
  people: { id: string; email?: string | null }[];
  occasion: string;
  /** The delay after the event, during which further notifications join the same message. */
  gatherMs: number;
}

/** Replaces an unaddressed notification with one per recipient, deduplicated by key. */
export const addressNotification = (
  db: Queryable,
  notification: Notification,
  { people, occasion, gatherMs }: RecipientAssignment,
) =>
  db.query(
    `with old as (delete from {schema}.outbox where id = $1 and lease = $2 returning *)
     insert into {schema}.outbox
       (request_id, tenant, channel, seq, event, version, recipient, address, occasion, created_at, due_at)
     select distinct on (person.id) request_id, tenant, channel, seq, event, version, person.id, person.email, $5,
       created_at, created_at + $6::float8 * interval '1 ms'
     from old, unnest($3::text[], $4::text[]) as person (id, email) order by person.id
     on conflict (request_id, recipient, occasion) do update
       set status = 'queued', cause = null, due_at = excluded.due_at where outbox.status = 'skipped'`,
    [
      notification.id,
      notification.lease,
      people.map(({ id }) => id),
      people.map(({ email }) => email),
      occasion,
      gatherMs,
    ],
  );

export interface OutgoingMessage {
  /** The notification's id. */
  id: string;
  key: string;
  to: string;
  /** The hash of the reply token. */
  hash?: string;
}

/** Call before sending, because a reply or bounce can arrive before the mail server responds. */
export const prepareMessages = (db: Queryable, messages: OutgoingMessage[]) =>
  db.query(
    `with carried as (
       update {schema}.outbox o set message_key = m.key, address = m."to"
       from json_to_recordset($2) as m (id uuid, key text, "to" text, hash text)
       where o.id = any($1) and o.id = m.id returning m.hash, m.id)
     insert into {schema}.reply_tokens (hash, notice_id) select * from carried where hash is not null`,
    [messages.map(({ id }) => id), JSON.stringify(messages)],
  );

export const markBounced = (db: Queryable, key: string, cause: string) =>
  db.query(
    `update {schema}.outbox set status = 'bounced', cause = $2, due_at = null, lease = null where message_key = $1`,
    [key, cause],
  );

export type RepliedNotification = Notification & { token: "live" | "spent" | null; handled: boolean };

/** Finds the notification that a message replies to, by reply token or else by referenced message id. */
export async function findRepliedNotification(db: Queryable, mail: { hash?: string; key?: string; digest: string }) {
  const [row] = await db.query<RepliedNotification>(
    `select ${NOTIFICATION_COLUMNS}, found.token,
       exists (select from {schema}.handled_mail where notice_id = o.id and digest = $3) as handled
     from (
       select notice_id as id, case when spent then 'spent' else 'live' end as token
       from {schema}.reply_tokens where hash = $1
       union all (select id, null from {schema}.outbox where message_key = $2 order by n limit 1)
     ) as found join {schema}.outbox o using (id) order by found.token nulls last limit 1`,
    [mail.hash, mail.key, mail.digest],
  );
  return row;
}

/** Records a reply as processed. `usedTokenHash` is set if the reply consumed its token. */
export const markReplyProcessed = (db: Queryable, notification: Notification, digest: string, usedTokenHash?: string) =>
  db.query(
    `with spent as (update {schema}.reply_tokens set spent = true where hash = $3)
     insert into {schema}.handled_mail values ($1, $2) on conflict do nothing`,
    [notification.id, digest, usedTokenHash],
  );

/** Queues the automatic response to the reply that event `seq` records as ignored. Idempotent. */
export const queueAutoReply = (db: Queryable, notification: Notification, seq: number) =>
  db.query(
    `insert into {schema}.outbox (request_id, tenant, channel, seq, event, version, recipient, address, occasion)
     select request_id, tenant, channel, $2, 'ignored', version, recipient, address, $3
     from {schema}.outbox where id = $1 on conflict do nothing`,
    [notification.id, seq, `event ${seq}`],
  );

export async function readImapCursor(db: Queryable, mailbox: string): Promise<number> {
  const [row] = await db.query<{ uid: string }>("select uid from {schema}.mail_cursors where folder = $1", [mailbox]);
  return Number(row?.uid ?? 0);
}

export const saveImapCursor = (db: Queryable, mailbox: string, uid: number) =>
  db.query(
    `insert into {schema}.mail_cursors as c values ($1, $2)
     on conflict (folder) do update set uid = greatest(c.uid, excluded.uid)`,
    [mailbox, uid],
  );
