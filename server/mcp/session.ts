// The MCP protocol handlers. The tools propose and wait; none can decide a request.
import {
  type CallToolResult,
  createMcpHandler,
  McpServer,
  ProtocolError,
  ProtocolErrorCode,
  type ServerContext,
  type Tool,
} from "@modelcontextprotocol/server";
import { type DetailedTask, declaresTasksExtension, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import type { Logger } from "pino";
import { Problem } from "../../nodes/common/errors.js";
import { LIMITS, MB } from "../../nodes/common/json.js";
import { withAbortTimeout } from "../../nodes/common/timeout.js";
import { hasEnded } from "../../nodes/domain/request.js";
import type { Actor } from "../auth/identity.js";
import { toLoggableError } from "../common/logger.js";
import { toProblemView } from "../common/problem-view.js";
import type { ProposalState } from "../services/proposals/proposal-service.js";
import type { RequestService } from "../services/requests/request-service.js";
import { toIsoTime } from "../services/requests/views.js";
import type { StoredProposal } from "../store/proposals.js";
import {
  type CallDependencies,
  findHandle,
  REPEAT_ARGUMENT,
  startCall,
  toToolName,
  WAIT_TOOL,
  waitForHandle,
} from "./calls.js";
import { IMPLEMENTATION, INSTRUCTIONS } from "./implementation.js";
import { formatProgress, toTextBlock, toToolResult } from "./results.js";
import type { Upstream } from "./upstream.js";

/** How long `tools/list`, or a call to an unregistered tool, waits for an upstream's tool list. */
const LIST_TIMEOUT_MS = 2000;

const waitTool: Tool = {
  name: WAIT_TOOL,
  description:
    "Waits for a call that was answered with a handle, and gives its result. It starts and approves nothing.",
  inputSchema: { type: "object", properties: { handle: { type: "string" } }, required: ["handle"] },
  annotations: { readOnlyHint: true },
};

const repeatSchema = {
  type: "string",
  description:
    "Leave this out. Only to repeat an identical call on purpose, give it a value that you have not used yet.",
};

export interface SessionDependencies extends CallDependencies {
  logger: Logger;
  requests: RequestService;
  /** The `mcp.wait` option. */
  waitMs: number;
}

/** Handles one HTTP request for one actor. */
class Session {
  constructor(
    private readonly dependencies: SessionDependencies,
    private readonly upstreams: Upstream[],
    private readonly actor: Actor,
  ) {}

  async #refreshUpstreams(upstreams: Upstream[]) {
    await withAbortTimeout(LIST_TIMEOUT_MS, () => Promise.all(upstreams.map((upstream) => upstream.refresh()))).catch(
      () => {},
    );
  }

  async listTools(): Promise<{ tools: Tool[] }> {
    await this.#refreshUpstreams(this.upstreams.filter(({ listError }) => !listError));
    // No output schema: a denial or a handle would violate it. Annotations derive only from the tier.
    const tools = this.dependencies.proposals
      .listActions(this.actor)
      .map(({ name, description, tier, schema }): Tool => {
        const properties = { ...(schema.properties as object), [REPEAT_ARGUMENT]: repeatSchema };
        const inputSchema = { ...schema, type: "object" as const, properties };
        return { name: toToolName(name), description, inputSchema, annotations: { readOnlyHint: tier === "read" } };
      });
    return { tools: [...tools, waitTool] };
  }

  #findUpstream = (name = "") => this.upstreams.find(({ prefix }) => name.startsWith(prefix));

  /** A call joins its earlier request even if the tool has been removed, so an unknown tool is detected only afterwards. */
  async #proposeCall(name: string, args: Record<string, unknown>) {
    const upstream = this.#findUpstream(name);
    if (upstream && !this.dependencies.registry.open.has(name)) await this.#refreshUpstreams([upstream]);
    const { open } = this.dependencies.registry;
    const action = open.has(name) ? name : (open.values().find((candidate) => toToolName(candidate) === name) ?? name);
    try {
      return await startCall(this.dependencies, this.actor, action, args);
    } catch (error) {
      if (!(error instanceof Problem && error.code === "unknown_action")) throw error;
      if (upstream?.listError) throw upstream.listError;
      const hint =
        upstream && !upstream.tools.size ? ` The upstream ${upstream.name} has not listed any tools yet.` : "";
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool named ${name.slice(0, 200)}.${hint}`);
    }
  }

  #toResult(state: ProposalState, joined?: boolean) {
    return toToolResult(state, { joined, isUpstream: this.#findUpstream(state.request?.action) !== undefined });
  }

  /** Reports an error as a tool result, which the model can read. */
  #toErrorResult(error: unknown): CallToolResult {
    const { status, detail, remedy } = toProblemView(error);
    if (status >= 500) this.dependencies.logger.error({ error: toLoggableError(error) }, "MCP tool call failed");
    return { content: [toTextBlock(`${detail} ${remedy}`.trim())], isError: true };
  }

  async callTool(name: string, args: Record<string, unknown>, context: ServerContext): Promise<CallToolResult> {
    const { dependencies, actor } = this;
    const { signal } = context.mcpReq;
    const { waitMs } = dependencies;
    try {
      if (name === WAIT_TOOL) {
        return this.#toResult(
          await waitForHandle(dependencies, actor.user, String(args.handle).trim().toLowerCase(), waitMs, signal),
        );
      }
      const { threadId, joined } = await this.#proposeCall(name, args);
      // A disconnect aborts only this wait. The request remains, and an identical call joins it.
      const state = await dependencies.proposals.waitForStage(threadId, "ended", waitMs, signal);
      const result = this.#toResult(state, joined);
      if (!declaresTasksExtension(context) || (state.request && hasEnded(state.request))) return result;
      return { ...this.#toTask(state), resultType: "task", content: [], _meta: result._meta };
    } catch (error) {
      if (error instanceof ProtocolError) throw error;
      return this.#toErrorResult(error);
    }
  }

  #toTaskFields({ thread, request }: StoredProposal) {
    const times = { createdAt: toIsoTime(thread.createdAt), lastUpdatedAt: toIsoTime(this.dependencies.clock.now()) };
    return { taskId: request?.id ?? thread.id, ...times, ttlMs: null, pollIntervalMs: 2000 };
  }

  #toTask(state: ProposalState): DetailedTask {
    const { request } = state;
    const task = this.#toTaskFields(state);
    if (!request || !hasEnded(request)) return { ...task, status: "working", statusMessage: formatProgress(state) };
    if (request.status === "cancelled") return { ...task, status: "cancelled", statusMessage: formatProgress(state) };
    return { ...task, status: "completed", result: this.#toResult(state) };
  }

  async #readTask(taskId: string): Promise<DetailedTask | undefined> {
    const { dependencies, actor } = this;
    const stored = await findHandle(dependencies, actor.user, taskId);
    if (!stored) return undefined;
    try {
      return { ...this.#toTask(await waitForHandle(dependencies, actor.user, taskId)), taskId };
    } catch (error) {
      // Any other problem is the reason why the call stopped before its request was stored.
      if (stored.request || !(error instanceof Problem) || error.code === "database_unavailable") throw error;
      const task = this.#toTaskFields(stored);
      if (error.code === "thread_cancelled") return { ...task, status: "cancelled" };
      return { ...task, status: "completed", result: this.#toErrorResult(error) };
    }
  }

  /** An MCP task maps to a request, so it needs no storage. */
  createTasksExtension() {
    const { dependencies, actor } = this;
    const throwInternalError = (error: unknown): never => {
      throw new ProtocolError(ProtocolErrorCode.InternalError, toProblemView(error).detail);
    };
    return new TasksExtension({
      create: () => Promise.reject(new Error("Tasks are created only by tools/call.")),
      get: (taskId) => this.#readTask(taskId).catch(throwInternalError),
      // Input from the agent's client must never count as a decision, so no task requests input.
      update: async () => false,
      cancel: async (id) => {
        const state = await findHandle(dependencies, actor.user, id).catch(throwInternalError);
        if (!state) return false;
        const { request, thread } = state;
        await (request
          ? dependencies.requests.cancel(actor, request.id, {})
          : dependencies.threads.cancel(actor, thread.id, {})
        ).catch((error) => {
          // The request can no longer be cancelled, so the task runs to completion.
          if (!(error instanceof Problem && error.status === 409)) throw error;
        });
        return true;
      },
    });
  }
}

export function openHandler(dependencies: SessionDependencies, upstreams: Upstream[]) {
  const handler = createMcpHandler(
    ({ authInfo }) => {
      const session = new Session(dependencies, upstreams, authInfo?.extra?.actor as Actor);
      const { server } = new McpServer(IMPLEMENTATION, {
        instructions: INSTRUCTIONS,
        extensions: [session.createTasksExtension()],
      });
      server.registerCapabilities({ tools: {} });
      server.setRequestHandler("tools/list", () => session.listTools());
      // An upstream's result may be one that the caller's protocol revision cannot represent.
      server.setRequestHandler("tools/call", async ({ params }, context) =>
        server.projectCallToolResult(await session.callTool(params.name, params.arguments ?? {}, context), undefined),
      );
      return server;
    },
    { maxRequestBodySize: LIMITS.input + MB },
  );
  return {
    handleRequest: (request: Request, actor: Actor) =>
      handler.fetch(request, { authInfo: { token: "", clientId: actor.user.id, scopes: [], extra: { actor } } }),
    close: () => handler.close(),
  };
}
