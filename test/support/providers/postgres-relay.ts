// A TCP proxy to a real Postgres that breaks the connection around a COMMIT.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** With `hold`, the client is disconnected and its COMMIT waits until `release()`. */
export type CommitFault = "lose-commit" | "lose-reply" | "hold";

export async function startRelay(postgresUrl: string) {
  const target = new URL(postgresUrl);
  const sockets = new Set<Socket>();
  const delayedCommits: (() => void)[] = [];
  const server = createServer((client) => {
    const upstream = connect(Number(target.port || 5432), target.hostname);
    let isDetached = false;
    for (const socket of [client, upstream]) sockets.add(socket.setNoDelay().on("error", () => {}));
    client.on("close", () => isDetached || upstream.destroy());
    upstream.on("close", () => client.destroy()).pipe(client);
    client.on("data", (chunk) => {
      const fault = chunk.includes("commit\0") ? relay.faults.shift() : undefined;
      if (!fault) return upstream.write(chunk);
      isDetached = fault !== "lose-commit";
      upstream.unpipe(client).resume();
      if (fault === "hold") delayedCommits.push(() => upstream.end(chunk));
      if (fault === "lose-reply") upstream.end(chunk);
      client.destroy();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = new URL(postgresUrl);
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const relay = {
    url: url.href,
    /** Each COMMIT consumes one. */
    faults: [] as CommitFault[],
    release() {
      for (const send of delayedCommits.splice(0)) send();
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
  return relay;
}
