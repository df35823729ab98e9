import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { afterAll } from "vitest";

/** A port that refuses connections: the local port of an open connection. Another test could bind a freed port. */
export async function reserveClosedPort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  const socket = connect({ port, host: "127.0.0.1", localAddress: "127.0.0.1" });
  await once(socket, "connect");
  afterAll(() => {
    socket.destroy();
    server.close();
  });
  return socket.localPort;
}
