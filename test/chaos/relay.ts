// One replica's only way to Postgres. It stops writes, and their replies, at each armed crash point.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { type CrashPoints, DROP, WRITES } from "./crash-points.js";

/** ReadyForQuery, outside a transaction: the statement has been committed. */
const READY = Buffer.from("Z\0\0\0\x05I");

export async function startRelay(postgresUrl: string, crashPoints: CrashPoints, replica) {
  const url = new URL(postgresUrl);
  const address = { port: Number(url.port || 5432), host: url.hostname, noDelay: true };
  const clients = new Set<Socket>();
  let downUntil = 0;

  function join(client: Socket) {
    if (performance.now() < downUntil) return client.destroy();
    const postgres = connect(address).on("error", () => {});
    clients.add(client.on("error", () => {}).on("close", () => clients.delete(client)));
    const caller = { replica, cut: () => client.destroy() };
    let statement = "";
    const shouldDrop = async (when: string) => {
      const points = Object.keys(WRITES).flatMap((name) => (WRITES[name].test(statement) ? `${when} ${name}` : []));
      return (await crashPoints.reach(points, statement, caller)) === DROP;
    };
    async function pass(from: Socket, to: Socket, stops) {
      try {
        for await (const chunk of from) {
          if (await stops(chunk)) break;
          to.write(chunk);
        }
      } catch {
        // A broken connection is passed on as a closed one.
      }
      to.end();
    }
    pass(client, postgres, (chunk) => {
      statement = crashPoints.empty ? "" : chunk.toString();
      return statement && shouldDrop("before");
    });
    pass(postgres, client, (chunk) => statement && chunk.subarray(-READY.length).equals(READY) && shouldDrop("after"));
  }

  const server = createServer({ noDelay: true }, join);
  await once(server.listen(0, "127.0.0.1"), "listening");
  url.host = `127.0.0.1:${server.address().port}`;
  /** Cuts every connection, and takes no new one for `ms`. */
  function disconnect(ms = 0) {
    downUntil = performance.now() + ms;
    for (const client of clients) client.destroy();
  }
  return { url: url.href, disconnect, close: () => server.close() && disconnect() };
}
