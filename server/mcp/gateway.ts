// Serves MCP requests, and keeps the upstream servers' tools registered. The MCP SDK is loaded on first use.
import { withAbortTimeout } from "../../nodes/common/timeout.js";
import type { Actor } from "../auth/identity.js";
import { PeriodicTask } from "../common/periodic-task.js";
import type { UpstreamOptions } from "./options.js";
import type { openHandler, SessionDependencies } from "./session.js";
import type { Upstream } from "./upstream.js";

const REFRESH_INTERVAL_MS = 15_000;
/** The most that a slow upstream delays start-up. Its tools are registered when it responds. */
const START_TIMEOUT_MS = 5000;

export class McpGateway {
  readonly #upstreams: Upstream[] = [];
  readonly #refreshTasks: PeriodicTask[] = [];
  #handler: Promise<ReturnType<typeof openHandler>> | undefined;

  constructor(private readonly dependencies: SessionDependencies & { upstreams: Record<string, UpstreamOptions> }) {}

  async handleRequest(request: Request, actor: Actor): Promise<Response> {
    this.#handler ??= import("./session.js").then(({ openHandler }) => openHandler(this.dependencies, this.#upstreams));
    return (await this.#handler).handleRequest(request, actor);
  }

  async start() {
    const { upstreams, registry, logger } = this.dependencies;
    for (const [name, options] of Object.entries(upstreams)) {
      const upstream = new (await import("./upstream.js")).Upstream(name, options, { registry, logger });
      this.#upstreams.push(upstream);
      this.#refreshTasks.push(
        new PeriodicTask(`upstream ${name}`, REFRESH_INTERVAL_MS, logger, () => upstream.refresh()),
      );
    }
    const startTasks = () => Promise.all(this.#refreshTasks.map((task) => task.start()));
    await withAbortTimeout(START_TIMEOUT_MS, startTasks).catch(() => {});
  }

  async close() {
    await Promise.all([await this.#handler, ...this.#upstreams, ...this.#refreshTasks].map((part) => part?.close()));
  }
}
