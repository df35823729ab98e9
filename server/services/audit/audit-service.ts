import type { z } from "zod";
import { Problem } from "../../../nodes/common/errors.js";
import { getTenant } from "../../../nodes/domain/request.js";
import type { User } from "../../../nodes/domain/schemas.js";
import { listRestrictedSecrets } from "../../../nodes/domain/secrets.js";
import type { Actor } from "../../auth/identity.js";
import { createForbiddenError, hasRole, isAdmin } from "../../auth/permissions.js";
import type { AccessQuery, FeedQuery } from "../../common/schemas/audit.js";
import type { Registry } from "../../runner/registry.js";
import { loadSecrets } from "../../runner/secrets.js";
import { listAccessOperations, listOperations } from "../../store/operation-events.js";
import { getThreadTarget, type OperationEvent } from "../../store/operations.js";
import { deleteEmptyThread } from "../../store/thread-metadata.js";
import type { RequestService } from "../requests/request-service.js";
import { toIsoTime } from "../requests/views.js";
import type { ThreadService } from "../threads/thread-service.js";
import { type ErasureDependencies, eraseSubject, eraseThread } from "./erase.js";
import { readFeed } from "./feed.js";
import type { SealKey } from "./key.js";
import { verifyRequest } from "./verify.js";

interface Dependencies extends ErasureDependencies {
  registry: Registry;
  sealKey: SealKey;
  requests: RequestService;
  threads: ThreadService;
}

function toOperationView({ seq, at, type, actor, facts, content, hash }: OperationEvent, showContent: boolean) {
  return { seq, at: toIsoTime(at), type, actor, facts, content: showContent ? content : undefined, hash };
}

function getAuditedTenant(user: User) {
  if (hasRole(user, "auditor", "admin")) return getTenant(user);
  throw createForbiddenError(`User ${user.id} needs the role auditor or admin to read the audit log.`);
}

/** Reads, verifies and erases the audit log. */
export class AuditService {
  constructor(private readonly dependencies: Dependencies) {}

  getStatus() {
    return { keyed: this.dependencies.sealKey.id !== "" };
  }

  async verifyRequest({ user }: Actor, id: string) {
    const { db, sealKey, requests } = this.dependencies;
    return verifyRequest(db, sealKey, (await requests.find({ user }, id)).request.id);
  }

  async readFeed({ user }: Actor, query: z.output<typeof FeedQuery>) {
    return readFeed(this.dependencies.db, { ...query, tenant: getAuditedTenant(user) });
  }

  async listAccessEvents({ user }: Actor, query: z.output<typeof AccessQuery>) {
    const { items, cursor } = await listAccessOperations(this.dependencies.db, getAuditedTenant(user), query);
    return { items: items.map((event) => toOperationView(event, true)), cursor };
  }

  async listThreadEvents({ user }: Actor, id: string) {
    const { thread } = await this.dependencies.threads.find({ user }, id);
    const events = await listOperations(this.dependencies.db, getThreadTarget(thread));
    // As with a request's notes: agents may not read reasons, and a reason can quote a sensitive value.
    const showContent =
      !hasRole(user, "agent") && !listRestrictedSecrets(user, await loadSecrets(this.dependencies, thread.id)).length;
    return events.map((event) => toOperationView(event, showContent || event.actor === user.id));
  }

  async eraseThread({ user, channel }: Actor, id: string) {
    if (!isAdmin(user)) throw createForbiddenError(`User ${user.id} needs the role admin to erase a thread.`);
    if (await deleteEmptyThread(this.dependencies.db, getTenant(user), id)) return;
    const { thread } = await this.dependencies.threads.find({ user }, id);
    const requestCount = await eraseThread(this.dependencies, thread.id, {
      cause: "deletion",
      actor: user.id,
      channel,
    });
    if (requestCount !== undefined) return;
    const detail = `Thread ${id} has not ended, or has an unsettled request.`;
    throw new Problem("still_open", { status: 409, detail, remedy: "Cancel or settle it, then delete it." });
  }

  async eraseSubject({ user, channel }: Actor, subject: string) {
    if (!isAdmin(user)) throw createForbiddenError(`User ${user.id} needs the role admin to erase a subject.`);
    return eraseSubject(this.dependencies, getTenant(user), subject, { actor: user.id, channel });
  }
}
