// Inserts rows into the embedded database until it is killed, and prints each one that was acknowledged.
import { writeSync } from "node:fs";
import { openEmbedded } from "../../../server/store/embedded/open.js";

const db = await openEmbedded({ directory: process.argv[2]!, schema: "public" });
await db.script("create table if not exists rows (id uuid primary key, half text, filler text)");

async function write() {
  for (;;) {
    const id = crypto.randomUUID();
    await db.transaction(async (tx) => {
      await tx.query("insert into rows values ($1, 'first', $2)", [id, id.repeat(50)]);
      await tx.query("update rows set half = 'both' where id = $1", [id]);
    });
    writeSync(1, `${id}\n`);
  }
}

await Promise.all([write(), write(), write(), write()]);
