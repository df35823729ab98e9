// LangGraph's server API, for its SDK and the chat UIs built on it. It is not part of the OpenAPI document.
import { z } from "zod";
import { Problem } from "../../../nodes/common/errors.js";
import { AssistantSearch } from "../../common/schemas/langgraph.js";
import type { AssistantService } from "../../services/chat/assistant-service.js";
import type { ItemService } from "../../services/chat/item-service.js";
import type { Router } from "../router.js";
import { PREFIX } from "./paths.js";
import { addRunRoutes } from "./runs.js";
import { selectFields } from "./serialize.js";
import { addStoreRoutes } from "./store.js";
import { addThreadRoutes, type ThreadRouteDependencies } from "./threads.js";

export interface LangGraphDependencies extends ThreadRouteDependencies {
  assistants: AssistantService;
  items: ItemService;
}

const GraphQuery = z.object({ xray: z.union([z.coerce.number().int(), z.stringbool()]).optional() });

function addAssistantRoutes(router: Router, { assistants }: LangGraphDependencies) {
  router.addHandler({ post: `${PREFIX}/assistants/search`, body: AssistantSearch }, async ({ c, body }) => {
    const matches = assistants.search(body);
    const end = body.offset + body.limit;
    if (end < matches.length) c.header("X-Pagination-Next", String(end));
    return c.json(matches.slice(body.offset, end).map((assistant) => selectFields(assistant, body.select)));
  });
  router.addHandler({ post: `${PREFIX}/assistants/count`, body: AssistantSearch }, async ({ c, body }) =>
    c.json(assistants.search(body).length),
  );
  router.addHandler({ get: `${PREFIX}/assistants/:id` }, async ({ c, id }) => c.json(assistants.get(id)));
  router.addHandler({ get: `${PREFIX}/assistants/:id/graph`, query: GraphQuery }, async ({ c, id, query }) =>
    c.json(await assistants.getGraph(id, query.xray)),
  );
}

export function addLangGraphRoutes(router: Router, dependencies: LangGraphDependencies) {
  // The SDK sends its key in x-api-key. Identities, also custom ones, read it as a bearer token.
  router.app.use(`${PREFIX}/*`, (c, next) => {
    const { headers } = c.req.raw;
    const apiKey = headers.get("x-api-key");
    if (apiKey && !headers.has("authorization")) headers.set("authorization", `Bearer ${apiKey}`);
    return next();
  });
  router.app.get(`${PREFIX}/ok`, (c) => c.json({ ok: true }));
  router.app.get(`${PREFIX}/info`, (c) => c.json({ context: "js", flags: { assistants: true, crons: false } }));
  addAssistantRoutes(router, dependencies);
  addThreadRoutes(router, dependencies);
  addRunRoutes(router, dependencies);
  addStoreRoutes(router, dependencies);
  router.app.all(`${PREFIX}/*`, async (c) => {
    await router.authenticate(c);
    // The SDK would retry a 501.
    throw new Problem("unsupported_option", {
      status: 422,
      detail: `${c.req.method} ${c.req.path.slice(0, 200)} is not supported by Countersign.`,
      remedy: "See docs/langgraph-api.md for the supported routes.",
    });
  });
}
