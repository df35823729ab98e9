// The receiver of every effect, which therefore counts them.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { type CrashPoints, DROP } from "./crash-points.js";

export async function startProvider(crashPoints: CrashPoints, findReplica) {
  const effects = [];
  const byKey = new Map();
  /** The threads whose node after the calls has run, once for each time. */
  const followUps: string[] = [];

  function act({ action, key, requestId, args, preview, deadline }) {
    // Only this one action's provider drops the repeats of a key.
    if (action === "keyed" && byKey.has(key)) return byKey.get(key);
    const effect = { id: `effect-${effects.length}`, key, requestId, args, preview, overdue: Date.now() > deadline };
    effects.push(effect);
    byKey.set(key, effect);
    return effect;
  }

  const routes = {
    "/find": ({ key }) => ({ id: byKey.get(key)?.id }),
    "/follow-up": ({ thread }) => ({ count: followUps.push(thread) }),
    async "/act"(call, cut) {
      const caller = { replica: findReplica(call.replica), cut };
      if ((await crashPoints.reach(["before effect"], call.args.tag, caller)) === DROP) return;
      const { id } = act(call);
      if ((await crashPoints.reach(["after effect"], call.args.tag, caller)) !== DROP) return { id };
    },
  };
  const server = createServer(async (request, response) => {
    const cut = () => response.destroy();
    const body = await json(request).catch(() => undefined);
    const reply = body && (await routes[request.url](body, cut));
    if (reply) response.end(JSON.stringify(reply));
    else cut();
  });
  server.keepAliveTimeout = 60_000;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    effects,
    followUps,
    has: (key: string) => byKey.has(key),
    close: () => server.close().closeAllConnections(),
  };
}
