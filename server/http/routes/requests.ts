import type { Context } from "hono";
import type { z } from "zod";
import type { Actor } from "../../auth/identity.js";
import { createForbiddenError } from "../../auth/permissions.js";
import { CommentBody, CommentList, CommentView } from "../../common/schemas/comments.js";
import { CancelBody, List, Page, WaitQuery } from "../../common/schemas/common.js";
import { ActionView, HtmlQuery, InboxRow, OverviewQuery, OverviewView } from "../../common/schemas/inspector.js";
import {
  CandidatesQuery,
  CandidatesView,
  DecisionBody,
  EditBody,
  EventView,
  ExportQuery,
  ReassignBody,
  RequestQuery,
  RequestView,
  ResolutionBody,
  ResponseBody,
  VersionView,
  WithdrawalBody,
} from "../../common/schemas/requests.js";
import type { RequestService } from "../../services/requests/request-service.js";
import type { Router } from "../router.js";

const SANDBOX_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'";

function renderSandboxedHtml(c: Context, html: string) {
  // As a top-level document on the service's origin, it could impersonate the inspector.
  if (c.req.header("sec-fetch-dest") === "document") {
    throw createForbiddenError("An agent's HTML is served only in a frame.", "Open the request in the inspector.");
  }
  // No CSP blocks `<link rel="preconnect">`, which would reveal to the sender that the message was opened.
  // Tag names cannot be escaped in HTML, so renaming disables every such tag, also in nested documents.
  const inertHtml = html.replace(/<(?=link|meta|base|i?frame|object|embed)/gi, "<x-");
  return c.html(`<!doctype html><base target="_blank">${inertHtml}`, 200, {
    "Content-Security-Policy": SANDBOX_POLICY,
    "Referrer-Policy": "no-referrer",
    "X-DNS-Prefetch-Control": "off",
  });
}

export function addRequestRoutes(router: Router, { requests }: { requests: RequestService }) {
  const addCommandRoute = <Body extends z.ZodType>(
    path: `/v1/${string}`,
    summary: string,
    body: Body,
    method: (actor: Actor, id: string, body: z.output<Body>) => Promise<RequestView>,
  ) =>
    router.route({ post: path, summary, body, responseSchema: RequestView }, ({ actor, id, body }) =>
      method.call(requests, actor, id, body),
    );

  addCommandRoute("/v1/requests/:id/decision", "Approve, deny or request changes", DecisionBody, requests.decide);
  addCommandRoute("/v1/requests/:id/response", "Answer a question", ResponseBody, requests.respond);
  addCommandRoute("/v1/requests/:id/withdraw", "Withdraw your vote", WithdrawalBody, requests.withdrawVote);
  addCommandRoute("/v1/requests/:id/versions", "Edit a request's arguments", EditBody, requests.edit);
  addCommandRoute("/v1/requests/:id/resolution", "Settle an unknown outcome", ResolutionBody, requests.settle);
  addCommandRoute("/v1/requests/:id/cancel", "Cancel a request that has not been claimed", CancelBody, requests.cancel);
  addCommandRoute(
    "/v1/requests/:id/reassign",
    "Reassign a request to other approvers",
    ReassignBody,
    requests.reassign,
  );
  router.route(
    { get: "/v1/requests", summary: "List requests", query: RequestQuery, responseSchema: Page(RequestView) },
    ({ actor, query }) => requests.list(actor, query),
  );
  router.route(
    { get: "/v1/requests.csv", summary: "Export requests as CSV", query: ExportQuery, responseSchema: "text/csv" },
    async ({ actor, query, c }) =>
      c.body(await requests.exportCsv(actor, query), 200, {
        "Content-Type": "text/csv; charset=utf-8",
        "Content-Disposition": 'attachment; filename="requests.csv"',
      }),
  );
  router.route(
    { get: "/v1/requests/:id", summary: "Get a request", query: WaitQuery, responseSchema: RequestView },
    ({ actor, id, query, c }) => requests.get(actor, id, query.wait, c.req.raw.signal),
  );
  router.route(
    { get: "/v1/requests/:id/versions", summary: "List a request's versions", responseSchema: List(VersionView) },
    ({ actor, id }) => requests.listVersions(actor, id),
  );
  router.route(
    { get: "/v1/requests/:id/events", summary: "List a request's audit events", responseSchema: List(EventView) },
    ({ actor, id }) => requests.listEvents(actor, id),
  );
  router.route(
    {
      get: "/v1/requests/:id/candidates",
      summary: "List the users and roles that a request can be reassigned to",
      query: CandidatesQuery,
      responseSchema: CandidatesView,
    },
    ({ actor, id, query }) => requests.listCandidates(actor, id, query.q),
  );
  router.route(
    { get: "/v1/requests/:id/comments", summary: "List the approvers' comments", responseSchema: CommentList },
    ({ actor, id }) => requests.listComments(actor, id),
  );
  router.route(
    { post: "/v1/requests/:id/comments", summary: "Add a comment", body: CommentBody, responseSchema: CommentView },
    ({ actor, id, body }) => requests.addComment(actor, id, body),
  );
  router.route(
    { get: "/v1/requests/:id/action", summary: "Describe a request's action", responseSchema: ActionView },
    ({ actor, id }) => requests.describeAction(actor, id),
  );
  router.route(
    {
      get: "/v1/requests/:id/html",
      summary: "Get a message's HTML, sandboxed",
      query: HtmlQuery,
      responseSchema: "text/html",
    },
    async ({ actor, id, query, c }) => renderSandboxedHtml(c, await requests.getMessageHtml(actor, id, query.version)),
  );
  router.route(
    { get: "/v1/inbox", summary: "List request summaries", query: RequestQuery, responseSchema: Page(InboxRow) },
    ({ actor, query }) => requests.listInbox(actor, query),
  );
  router.route(
    {
      get: "/v1/overview",
      summary: "Get decision statistics by action and rule",
      query: OverviewQuery,
      responseSchema: OverviewView,
    },
    ({ actor, query }) => requests.getOverview(actor, query.days),
  );
}
