// One upstream MCP server: its connection, and an action for each of its tools.

import { Client, StreamableHTTPClientTransport, type Tool } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import type { Logger } from "pino";
import { getErrorMessage, InvalidArguments, NotExecuted, Problem } from "../../nodes/common/errors.js";
import { isJsonEqual, type JsonObject, MB } from "../../nodes/common/json.js";
import { maskSecrets } from "../../nodes/common/redaction/text.js";
import { withAbortTimeout } from "../../nodes/common/timeout.js";
import { type Action, succeeded } from "../../nodes/execution/action.js";
import { toLoggableError } from "../common/logger.js";
import type { Registry } from "../runner/registry.js";
import { IMPLEMENTATION } from "./implementation.js";
import { listUpstreamSecrets, type UpstreamOptions } from "./options.js";
import { getErrorText, ToolAction, type ToolDefinition, toToolDefinition } from "./tool.js";

/** The maximum size of one message from a stdio upstream. */
const MAX_MESSAGE_BYTES = 32 * MB;

export class Upstream {
  /** Keyed by action name. */
  readonly tools = new Map<string, { definition: ToolDefinition; action: Action; isListed: boolean }>();
  /** Set if the last attempt to list its tools failed. */
  listError: Problem | undefined;
  #connection: { client: Client; ready: Promise<void> } | undefined;
  #pendingRefresh: Promise<void> | undefined;
  #activeCallCount = 0;
  readonly #closeController = new AbortController();
  readonly #loggedWarnings = new Set<string>();

  constructor(
    readonly name: string,
    private readonly options: UpstreamOptions,
    private readonly dependencies: { registry: Registry; logger: Logger },
  ) {}

  get prefix() {
    return `${this.name}__`;
  }

  async #getClient(): Promise<Client> {
    const { signal } = this.#closeController;
    signal.throwIfAborted();
    if (!this.#connection) {
      const { url, headers, command = "", args, env, cwd, stderr = "ignore", timeout } = this.options;
      // Only the configured headers are sent upstream, never the caller's.
      const transport = url
        ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
        : new StdioClientTransport({ command, args, env, cwd, stderr, maxBufferSize: MAX_MESSAGE_BYTES });
      const probe = { timeoutMs: url ? timeout : timeout / 3 };
      const client = new Client(IMPLEMENTATION, { versionNegotiation: { mode: "auto", probe } });
      this.#connection = { client, ready: client.connect(transport, { timeout, signal }) };
      client.onclose = () => {
        if (this.#connection?.client === client) this.#connection = undefined;
      };
    }
    const { client, ready } = this.#connection;
    await ready;
    return client;
  }

  async #disconnect() {
    const connection = this.#connection;
    this.#connection = undefined;
    await connection?.client.close().catch(() => {});
  }

  /** An error can quote a rejected credential, and callers see its message. */
  #rethrowRedacted = (error: unknown): never => {
    const message = maskSecrets(getErrorMessage(error), listUpstreamSecrets(this.options), "[hidden]");
    throw message === getErrorMessage(error) ? error : Object.defineProperty(error, "message", { value: message });
  };

  async #listTools(): Promise<Tool[]> {
    const { timeout } = this.options;
    const isReused = this.#connection !== undefined;
    const startedAt = performance.now();
    try {
      return await withAbortTimeout(timeout, async (signal) => {
        return (await (await this.#getClient()).listTools(undefined, { signal, timeout, cacheMode: "bypass" })).tools;
      });
    } catch (error) {
      // Disconnecting would abort the calls in progress.
      if (this.#activeCallCount) throw error;
      void this.#disconnect();
      // A server that has restarted rejects its old session immediately.
      if (isReused && performance.now() - startedAt < timeout / 2) return this.#listTools();
      throw error;
    }
  }

  /** Lists its tools and updates the registry. A failure is stored in `listError`. */
  refresh(): Promise<void> {
    this.#pendingRefresh ??= this.#listTools()
      .catch(this.#rethrowRedacted)
      .then((tools) => this.#registerTools(tools))
      .catch((cause) => {
        const reason = getErrorMessage(cause).replace(/\s+/g, " ").replace(/\.$/, "").slice(0, 300);
        const detail = `The upstream MCP server ${this.name} did not list its tools: ${reason}.`;
        if (!this.listError && !this.#closeController.signal.aborted) {
          this.dependencies.logger.warn({ upstream: this.name, error: toLoggableError(cause) }, detail);
        }
        this.listError = new Problem("upstream_unavailable", {
          status: 502,
          detail,
          remedy: "Try again later.",
          cause,
        });
      })
      .finally(() => {
        this.#pendingRefresh = undefined;
      });
    return this.#pendingRefresh;
  }

  #warnOnce(message: string) {
    if (!this.#loggedWarnings.has(message)) this.dependencies.logger.warn({ upstream: this.name }, message);
    this.#loggedWarnings.add(message);
  }

  #registerTools(listed: Tool[]) {
    const { registry } = this.dependencies;
    this.listError = undefined;
    for (const [name, registered] of this.tools) {
      registered.isListed = false;
      registry.open.delete(name);
    }
    for (const tool of listed) {
      const definition = toToolDefinition(tool);
      const registered = this.tools.get(this.prefix + tool.name);
      try {
        const action =
          registered && isJsonEqual(registered.definition, definition)
            ? registered.action
            : this.#createAction(definition);
        registry.add(action, { open: true, replacing: registered?.action });
        this.tools.set(action.name, { definition, action, isListed: true });
      } catch (error) {
        this.#warnOnce(`A tool of the upstream ${this.name} was skipped. ${getErrorMessage(error)}`);
      }
    }
    const unlistedNames = Object.keys(this.options.tools).filter((name) => !listed.some((tool) => tool.name === name));
    if (unlistedNames.length)
      this.#warnOnce(`The upstream ${this.name} lacks tools that have settings: ${unlistedNames.join(", ")}.`);
  }

  #createAction({ name: tool, description, inputSchema }: ToolDefinition): Action {
    const name = this.prefix + tool;
    const { tools, timeout } = this.options;
    const settings = Object.hasOwn(tools, tool) ? tools[tool] : undefined;
    return new ToolAction({
      name,
      description,
      timeout,
      schema: inputSchema as JsonObject,
      display: () => ({ title: `Call ${tool} on ${this.name}` }),
      ...settings,
      // Runs again just before the claim, so a changed definition counts as drift, and an outage defers the call.
      preview: async (args) => {
        await this.refresh();
        if (this.listError) throw this.listError;
        const current = this.tools.get(name);
        if (!current?.isListed) throw new InvalidArguments(`The upstream ${this.name} no longer offers ${tool}`);
        if (!isJsonEqual(current.definition.inputSchema, inputSchema)) await current.action.parse(args);
        return { tool: current.definition };
      },
      execute: (args, { preview, signal }) => this.#callTool(preview.tool, args, signal).catch(this.#rethrowRedacted),
    });
  }

  async #callTool({ name, inputSchema }: ToolDefinition, args: JsonObject, signal: AbortSignal) {
    this.#activeCallCount++;
    try {
      const client = await this.#getClient().catch((cause) => {
        throw new NotExecuted(`The upstream MCP server ${this.name} cannot be reached: ${getErrorMessage(cause)}`);
      });
      // The action's signal is the only timeout. With no output schema, a result is never rejected after its effect.
      const callOptions = { signal, timeout: 2 ** 31 - 1, toolDefinition: { name, inputSchema } };
      const result = await client.callTool({ name, arguments: args }, callOptions);
      if (result.isError) throw new Error(getErrorText(result));
      return succeeded({ content: result.content, structuredContent: result.structuredContent });
    } finally {
      this.#activeCallCount--;
    }
  }

  async close() {
    this.#closeController.abort();
    await this.#disconnect();
  }
}
