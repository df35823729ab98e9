import { Problem } from "../../../nodes/common/errors.js";
import type { McpGateway } from "../../mcp/gateway.js";
import { BodyReservation } from "../body-memory.js";
import { limitBody, type Router, readJsonBytes } from "../router.js";

const LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"];

interface Dependencies {
  gateway: McpGateway;
  publicUrl: string | undefined;
  hosts: readonly string[];
}

export function addMcpRoutes(router: Router, { gateway, publicUrl, hosts }: Dependencies) {
  const allowedHosts = [...LOOPBACK_HOSTS, ...hosts, publicUrl && new URL(publicUrl).hostname];
  router.app.all("/mcp", async (c) => {
    // With DNS rebinding, a page on another host would pass the same-origin check.
    if (!allowedHosts.includes(new URL(c.req.url).hostname)) {
      throw new Problem("unknown_host", {
        status: 403,
        detail: "/mcp is not served under that host name.",
        remedy: "If the name is this service's, set `publicUrl`, or list it in `mcp.hosts`.",
      });
    }
    router.assertSameSite(c);
    const actor = { ...(await router.authenticate(c)), channel: "mcp" };
    await limitBody(c, async () => {});
    using reservation = new BodyReservation();
    const request = c.req.raw.body ? new Request(c.req.raw, { body: await readJsonBytes(c, reservation) }) : c.req.raw;
    return reservation.retainWhileStreaming(await gateway.handleRequest(request, actor));
  });
}
