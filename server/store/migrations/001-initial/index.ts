// Format 1 is released and frozen: a test compares the digest of this SQL.
import { accounts } from "./accounts.js";
import { audit } from "./audit.js";
import { ledger } from "./ledger.js";
import { outbox } from "./outbox.js";
import { proposals } from "./proposals.js";
import { reads } from "./reads.js";
import { write } from "./write.js";

export const initialMigration = [ledger, reads, write, accounts, outbox, proposals, audit].join("\n");
