import type { Queryable } from "./db.js";

export interface ServerSettings {
  version: number;
  encoding: string;
  readOnly: boolean;
  /** The durability settings that are off, so that a crash can lose committed data. */
  unsafe: string[];
}

export async function readSettings(db: Queryable): Promise<ServerSettings> {
  const [row] = await db.query<ServerSettings>(
    `select current_setting('server_version_num')::integer / 10000 as version,
       current_setting('server_encoding') as encoding, current_setting('transaction_read_only')::boolean as "readOnly",
       array(select name from unnest(array['fsync', 'synchronous_commit']) as name
         where current_setting(name) = 'off') as unsafe`,
  );
  return row as ServerSettings;
}
