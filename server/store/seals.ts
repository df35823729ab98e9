import type { EventRow } from "./codecs/history.js";
import type { Queryable } from "./db.js";
import { CHAIN_OWNERS } from "./feed.js";

/** The range of one chain's events that a seal covers. */
export interface SealEntry {
  id: string;
  first: number;
  last: number;
  mark: string;
}

/** Digests are in hex. */
export interface Seal {
  number: number;
  at: number;
  key: string;
  adopts: boolean;
  link: string;
  entries: SealEntry[];
  hash: string;
  mac: string;
}

export interface SealHead {
  number: number;
  hash: string;
  token: string;
}

const HEAD_JSON = "json_build_object('number', number, 'hash', encode(hash, 'hex'), 'token', encode(token, 'hex'))";
const IS_SEALED = "exists (select from {schema}.sealed s where s.request_id = e.request_id and s.last >= e.seq)";
const OLDEST_OPEN_TRANSACTION = "pg_snapshot_xmin(pg_current_snapshot())";

/** Reads the seal head, which is null only after tampering, and the last seal's number in one snapshot. */
export async function readSealHead(db: Queryable): Promise<{ head: SealHead | null; last: number }> {
  const [row] = await db.query<{ head: SealHead | null; last: number }>(
    `select (select ${HEAD_JSON} from {schema}.seal_head) as head, coalesce(max(number), 0) as last from {schema}.seals`,
  );
  return row as { head: SealHead | null; last: number };
}

export interface UnsealedBatch {
  head: SealHead;
  now: number;
  /** The data was copied from another server, so its transaction ids are invalid until `resetTransactionIds`. */
  moved: boolean;
  /** Once these are sealed, so is every event of an earlier transaction. */
  sealedBelow: string;
  /** The scan covered events that the next scan can skip. */
  behind: boolean | null;
  more: boolean;
  /** Each request's unsealed events, and the last of them. */
  requests: (Omit<SealEntry, "mark"> & { tenant: string | null; event: EventRow })[];
}

/** Ids commit out of order, so the search starts from the oldest transaction that was open at the last seal. */
export async function findUnsealedBatch(db: Queryable, limit: number): Promise<UnsealedBatch | undefined> {
  const [row] = await db.query<UnsealedBatch>(
    `with fresh as (
       select request_id, seq, xid from {schema}.events e
       where xid >= (select sealed_below from {schema}.seal_head) and xid < pg_snapshot_xmax(pg_current_snapshot())
         and seq > coalesce((select max(last) from {schema}.sealed where request_id = e.request_id), 0)
       order by xid limit $1)
     select ${HEAD_JSON} as head, {schema}.to_ms({schema}.now()) as now,
       moves <> (select moves from {schema}.origin) as moved, (select count(*) from fresh) = $1 as more,
       least(${OLDEST_OPEN_TRANSACTION}, (select max(xid) from fresh having count(*) = $1))::text as "sealedBelow",
       (select min(xid) from {schema}.events where xid >= sealed_below) < ${OLDEST_OPEN_TRANSACTION} as behind,
       to_json(array(
         select json_build_object(
           'id', request_id, 'last', last,
           'first', 1 + coalesce((select max(last) from {schema}.sealed where request_id = r.request_id), 0),
           'tenant', (select tenant from ${CHAIN_OWNERS} o where id = r.request_id limit 1),
           'event', (select to_json(e) from {schema}.events e where request_id = r.request_id and seq = r.last))
         from (select request_id, max(seq) as last from fresh group by request_id) as r order by request_id)) as requests
     from {schema}.seal_head`,
    [limit],
  );
  return row;
}

export const advanceSealHorizon = (db: Queryable, sealedBelow: string) =>
  db.query("update {schema}.seal_head set sealed_below = $1", [sealedBelow]);

/** Assigns the unsealed events a transaction id from this server. */
export const resetTransactionIds = (db: Queryable) =>
  db.query(
    `with head as (
       update {schema}.seal_head h set moves = o.moves, sealed_below = ${OLDEST_OPEN_TRANSACTION}
       from {schema}.origin o where h.moves <> o.moves returning 1)
     update {schema}.events e set xid = default where exists (select from head) and not ${IS_SEALED}`,
  );

/** Returns false if another replica has already stored a seal with this number. */
export async function storeSeal(db: Queryable, seal: Seal, token: string, sealedBelow: string): Promise<boolean> {
  const { number, at, key, adopts, link, hash, mac, entries } = seal;
  const insertedRows = await db.query(
    `with head as (
       update {schema}.seal_head
       set number = $1, hash = decode($6, 'hex'), token = decode($8, 'hex'), sealed_below = $9
       where number = $1 - 1 returning hash
     ), entries as (
       insert into {schema}.sealed
       select id, first, last, $1, decode(mark, 'hex')
       from head, json_to_recordset($10) as (id uuid, first integer, last integer, mark text)
     )
     insert into {schema}.seals
     select $1, {schema}.from_ms($2), $3, $4, decode($5, 'hex'), hash, decode($7, 'hex') from head returning 1`,
    [number, at, key, adopts, link, hash, mac, token, sealedBelow, JSON.stringify(entries)],
  );
  return insertedRows.length > 0;
}

/** Reads the seals numbered `from` to `to`, each with its predecessor's hash. */
export function readSeals(db: Queryable, from: number, to: number, limit: number) {
  return db.query<Seal & { previous: string | null }>(
    `select number, {schema}.to_ms(at) as at, key, adopts,
       encode(link, 'hex') as link, encode(hash, 'hex') as hash, encode(mac, 'hex') as mac,
       (select encode(hash, 'hex') from {schema}.seals where number = s.number - 1) as previous,
       to_json(array(
         select json_build_object('id', request_id, 'first', first, 'last', last, 'mark', encode(mark, 'hex'))
         from {schema}.sealed where seal = s.number order by request_id)) as entries
     from {schema}.seals s where number between $1 and $2 order by number limit $3`,
    [from, to, limit],
  );
}

/** The key of the latest seal, if there is one. */
export async function readLastSealKey(db: Queryable): Promise<string | undefined> {
  return (await db.query<{ key: string }>("select key from {schema}.seals order by number desc limit 1"))[0]?.key;
}
