import { getTenant } from "../../../nodes/domain/request.js";
import type { Actor } from "../../auth/identity.js";
import type { Db } from "../../store/db.js";
import { ItemStore } from "../../store/item-store.js";
import type { DefaultLimits } from "../caller-limits.js";
import { admitWrite } from "./admission.js";

/** Opens a user's long-term store, which the threads that they start also use. */
export class ItemService {
  constructor(private readonly dependencies: { db: Db; defaultLimits: DefaultLimits }) {}

  openForReading({ user }: Actor): Pick<ItemStore, "get" | "search" | "listNamespaces"> {
    return new ItemStore(this.dependencies.db, { tenant: getTenant(user), owner: user.id });
  }

  /** Counts as one operation against the rate limit. */
  async openForWriting(actor: Actor) {
    await admitWrite(this.dependencies, actor);
    return this.openForReading(actor) as ItemStore;
  }
}
