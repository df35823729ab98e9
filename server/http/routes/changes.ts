import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { getVisibilityScope } from "../../auth/permissions.js";
import { WaitQuery } from "../../common/schemas/common.js";
import type { RequestWatcher } from "../../store/request-watcher.js";
import { sendEventStream } from "../event-stream.js";
import type { Router } from "../router.js";

const RECONNECT_MS = 500;

export function addChangeRoutes(
  router: Router,
  { requestWatcher, logger }: { requestWatcher: RequestWatcher; logger: Logger },
) {
  router.route(
    {
      get: "/v1/changes/stream",
      summary: "Stream the ids of changed requests for `wait` seconds",
      query: WaitQuery,
      responseSchema: "text/event-stream",
    },
    async ({ c, user, query: { wait = 0 } }) =>
      sendEventStream(c, logger, async function* (signal) {
        const scope = getVisibilityScope(user);
        for await (const requestIds of requestWatcher.watch(scope, wait * 1000, signal)) {
          // A client whose access has changed reconnects with its current scope.
          if (!isDeepStrictEqual(getVisibilityScope((await router.authenticate(c)).user), scope)) return;
          yield { data: JSON.stringify({ requestIds }), retry: RECONNECT_MS };
        }
      }),
  );
}
