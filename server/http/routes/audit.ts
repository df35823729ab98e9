import { z } from "zod";
import {
  AccessQuery,
  AuditStatus,
  AuditVerificationView,
  ErasureBody,
  ErasureView,
  FeedPage,
  FeedQuery,
  OperationView,
} from "../../common/schemas/audit.js";
import { Page } from "../../common/schemas/common.js";
import type { AuditService } from "../../services/audit/audit-service.js";
import type { Router } from "../router.js";

export function addAuditRoutes(router: Router, { audit }: { audit: AuditService }) {
  const OperationList = z.object({ items: z.array(OperationView) });
  router.route(
    { get: "/v1/threads/:id/events", summary: "List a thread's events, oldest first", responseSchema: OperationList },
    async ({ actor, id }) => ({ items: await audit.listThreadEvents(actor, id) }),
  );
  router.route(
    {
      get: "/v1/audit/access",
      summary: "List changes to accounts and keys, newest first",
      query: AccessQuery,
      responseSchema: Page(OperationView),
    },
    ({ actor, query }) => audit.listAccessEvents(actor, query),
  );
  router.route(
    { get: "/v1/audit/status", summary: "Report whether the audit log has a seal key", responseSchema: AuditStatus },
    async () => audit.getStatus(),
  );
  router.route(
    { get: "/v1/requests/:id/record", summary: "Verify a request's audit log", responseSchema: AuditVerificationView },
    ({ actor, id }) => audit.verifyRequest(actor, id),
  );
  router.route(
    { get: "/v1/audit/feed", summary: "Read the feed of sealed events", query: FeedQuery, responseSchema: FeedPage },
    ({ actor, query }) => audit.readFeed(actor, query),
  );
  router.route(
    { post: "/v1/erasures", summary: "Erase a subject's content", body: ErasureBody, responseSchema: ErasureView },
    ({ actor, body }) => audit.eraseSubject(actor, body.subject),
  );
}
