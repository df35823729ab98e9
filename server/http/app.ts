import type { Hono } from "hono";
import type { Logger } from "pino";
import type { Identity } from "../auth/identity.js";
import { createNotFoundError } from "../auth/permissions.js";
import type { McpGateway } from "../mcp/gateway.js";
import type { AccountService } from "../services/accounts/account-service.js";
import type { SignInService } from "../services/accounts/sign-in-service.js";
import type { AuditService } from "../services/audit/audit-service.js";
import type { NotificationService } from "../services/notifications.js";
import type { OperationsService } from "../services/operations/operations-service.js";
import type { ProposalService } from "../services/proposals/proposal-service.js";
import type { RequestService } from "../services/requests/request-service.js";
import type { ThreadStateService } from "../services/threads/state-service.js";
import type { StreamService } from "../services/threads/stream-service.js";
import type { ThreadService } from "../services/threads/thread-service.js";
import type { RequestWatcher } from "../store/request-watcher.js";
import { addCors } from "./cors.js";
import { createErrorHandler } from "./errors.js";
import { addLangGraphRoutes, type LangGraphDependencies } from "./langgraph/index.js";
import { Router } from "./router.js";
import { addAccountRoutes, addCurrentUserRoute } from "./routes/accounts.js";
import { addAuditRoutes } from "./routes/audit.js";
import { addChangeRoutes } from "./routes/changes.js";
import { addInboundEmailRoutes } from "./routes/inbound-email.js";
import { addInspectorPageRoutes } from "./routes/inspector-pages.js";
import { addMcpRoutes } from "./routes/mcp.js";
import { addNotificationRoutes } from "./routes/notifications.js";
import { addOpenApiRoutes } from "./routes/openapi.js";
import { addOperationsRoutes } from "./routes/operations.js";
import { addProposalRoutes } from "./routes/proposals.js";
import { addRequestRoutes } from "./routes/requests.js";
import { addSignInRoutes } from "./routes/sign-in.js";
import { addStreamRoutes } from "./routes/streams.js";
import { addThreadRoutes } from "./routes/threads.js";

interface Dependencies extends LangGraphDependencies {
  corsOrigins: string[];
  logger: Logger;
  identity: Identity;
  hasCustomIdentity: boolean;
  publicUrl: string | undefined;
  signIn: SignInService;
  accounts: AccountService;
  threads: ThreadService;
  streams: StreamService;
  threadStates: ThreadStateService;
  requests: RequestService;
  requestWatcher: RequestWatcher;
  proposals: ProposalService;
  notifications: NotificationService;
  audit: AuditService;
  operations: OperationsService;
  gateway: McpGateway;
  /** Additional host names for `/mcp`. */
  hosts: readonly string[];
  inboundEmail?: Parameters<typeof addInboundEmailRoutes>[1];
}

/** Registers every HTTP route. Each function's signature selects the dependencies that it uses. */
export function createHttpApp(dependencies: Dependencies): Hono {
  const router = new Router(dependencies);
  router.app.onError(createErrorHandler(dependencies.logger));
  addCors(router, dependencies.corsOrigins);
  if (!dependencies.hasCustomIdentity) {
    addSignInRoutes(router, dependencies);
    addAccountRoutes(router, dependencies);
  }
  addCurrentUserRoute(router);
  addThreadRoutes(router, dependencies);
  addStreamRoutes(router, dependencies);
  addLangGraphRoutes(router, dependencies);
  addRequestRoutes(router, dependencies);
  addChangeRoutes(router, dependencies);
  addProposalRoutes(router, dependencies);
  addMcpRoutes(router, dependencies);
  if (dependencies.inboundEmail) addInboundEmailRoutes(router, dependencies.inboundEmail);
  addNotificationRoutes(router, dependencies);
  addAuditRoutes(router, dependencies);
  addOperationsRoutes(router, dependencies);
  addOpenApiRoutes(router, dependencies);
  addInspectorPageRoutes(router, dependencies);
  router.app.all("/v1/*", async (c) => {
    await router.authenticate(c);
    throw createNotFoundError("route");
  });
  return router.app as Hono;
}
