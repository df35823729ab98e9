import type { Item } from "@langchain/langgraph";
import { Problem } from "../../../nodes/common/errors.js";
import { ItemKey, ItemPut, ItemQuery, ItemSearch, NamespaceSearch } from "../../common/schemas/langgraph.js";
import type { ItemService } from "../../services/chat/item-service.js";
import type { Router } from "../router.js";
import { PREFIX } from "./paths.js";

const ITEMS = `${PREFIX}/store/items`;

const toItemView = ({ createdAt, updatedAt, ...item }: Item) => ({
  ...item,
  created_at: createdAt,
  updated_at: updatedAt,
});

/** LangGraph's `BaseStore` validates namespaces. */
function rethrowNamespaceError(error: Error): never {
  if (error.name !== "InvalidNamespaceError") throw error;
  throw new Problem("invalid_request", { status: 400, detail: error.message, remedy: "Correct the namespace." });
}

export function addStoreRoutes(router: Router, { items }: { items: ItemService }) {
  router.addHandler({ get: ITEMS, query: ItemQuery }, async ({ c, actor, query }) => {
    const namespace = query.namespace ? query.namespace.split(".") : [];
    const item = await items.openForReading(actor).get(namespace, query.key).catch(rethrowNamespaceError);
    return c.json(item && toItemView(item));
  });
  router.addHandler({ put: ITEMS, body: ItemPut }, async ({ c, actor, body }) => {
    await (await items.openForWriting(actor)).put(body.namespace, body.key, body.value).catch(rethrowNamespaceError);
    return c.body(null, 204);
  });
  router.addHandler({ delete: ITEMS, body: ItemKey }, async ({ c, actor, body }) => {
    await (await items.openForWriting(actor)).delete(body.namespace, body.key).catch(rethrowNamespaceError);
    return c.body(null, 204);
  });
  router.addHandler({ post: `${ITEMS}/search`, body: ItemSearch }, async ({ c, actor, body }) => {
    const { namespace_prefix, filter, limit, offset } = body;
    const store = items.openForReading(actor);
    const matches = await store.search(namespace_prefix, { filter, limit, offset }).catch(rethrowNamespaceError);
    return c.json({ items: matches.map(toItemView) });
  });
  router.addHandler({ post: `${PREFIX}/store/namespaces`, body: NamespaceSearch }, async ({ c, actor, body }) => {
    const options = { ...body, maxDepth: body.max_depth };
    return c.json({
      namespaces: await items.openForReading(actor).listNamespaces(options).catch(rethrowNamespaceError),
    });
  });
}
