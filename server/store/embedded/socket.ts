import { Duplex } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Engine } from "./engine.js";

/** AuthenticationOk and ReadyForQuery. The engine's one session is already open, so the startup message is not forwarded. */
const STARTUP_RESPONSE = Buffer.from("R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I", "latin1");
const STARTUP = 0;
const TERMINATE = "X".charCodeAt(0);

/** Creates a stream that pg can use as its server socket. */
export function createEngineSocket(engine: Engine): Duplex {
  async function handleMessages(messages: Buffer): Promise<Buffer | null> {
    // The engine blocks the event loop, so this yields to timers and other sockets before each statement.
    await nextTurn();
    if (messages[0] === TERMINATE || socket.destroyed) return null;
    if (messages[0] !== STARTUP) return engine.exchange(messages);
    // A server rolls back on disconnect. This session outlives its connection, so the next connection rolls back.
    await engine.rollBack();
    return STARTUP_RESPONSE;
  }

  const socket: Duplex = new Duplex({
    read() {},
    // pg corks the messages of one statement, so they arrive together.
    writev(writes, done) {
      handleMessages(Buffer.concat(writes.map(({ chunk }) => chunk))).then((reply) => {
        socket.push(reply);
        done();
      }, done);
    },
  });
  return Object.assign(socket, {
    connect: () => queueMicrotask(() => socket.emit("connect")),
    setNoDelay() {},
    ref() {},
    unref() {},
  });
}
