import { z } from "zod";
import { parseRequestInput } from "../../../nodes/common/options.js";
import { Name } from "../../../nodes/domain/schemas.js";
import { List, WaitQuery } from "../../common/schemas/common.js";
import { Answer, OpenAction, Proposal } from "../../common/schemas/proposals.js";
import { RequestView } from "../../common/schemas/requests.js";
import type { ProposalService } from "../../services/proposals/proposal-service.js";
import type { Router } from "../router.js";

const KEY_HEADER = "Idempotency-Key";
const ProposalHeaders = z.object({ [KEY_HEADER]: Name.optional() });

export function addProposalRoutes(router: Router, { proposals }: { proposals: ProposalService }) {
  router.route(
    { get: "/v1/actions", summary: "List the actions that the caller may propose", responseSchema: List(OpenAction) },
    async ({ actor }) => ({ items: proposals.listActions(actor) }),
  );
  router.route(
    {
      post: "/v1/requests",
      summary: `Propose a call. The same ${KEY_HEADER} header returns the same request for at least 30 days`,
      query: WaitQuery,
      headers: ProposalHeaders,
      body: Proposal,
      responseSchema: RequestView,
      status: 201,
    },
    ({ actor, query, body, c }) => {
      // The IETF draft quotes the key; most clients do not.
      const headers = { [KEY_HEADER]: c.req.header(KEY_HEADER)?.replace(/^"(.*)"$/, "$1") };
      const key = parseRequestInput(ProposalHeaders, headers)[KEY_HEADER];
      return proposals.createRequest(actor, body, key && `http ${key}`, query.wait, c.req.raw.signal);
    },
  );
  router.route(
    {
      get: "/v1/requests/:id/answer",
      summary: "Get the tool result for the agent",
      query: WaitQuery,
      responseSchema: Answer,
    },
    ({ actor, id, query, c }) => proposals.getAnswer(actor, id, query.wait, c.req.raw.signal),
  );
}
