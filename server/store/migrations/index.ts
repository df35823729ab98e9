import { initialMigration } from "./001-initial/index.js";
import { format2Migration } from "./002-format-2/index.js";

/** Append only. A database at format N has had the first N migrations. */
export const MIGRATIONS = [initialMigration, format2Migration];
