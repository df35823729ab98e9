import { Problem } from "../../../nodes/common/errors.js";
import type { OperationsService } from "../../services/operations/operations-service.js";
import type { Router } from "../router.js";

const METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8";

export function addOperationsRoutes(router: Router, { operations }: { operations: OperationsService }) {
  router.app.get("/healthz", (c) => {
    operations.assertHealthy();
    return c.json({ status: "ok" });
  });
  router.app.get("/readyz", async (c) => {
    await operations.assertReady();
    return c.json({ status: "ok" });
  });
  router.app.get("/metrics", async (c) => {
    const token = /^bearer +(.*)$/i.exec(c.req.header("authorization") ?? "")?.[1] ?? "";
    const findActor = () =>
      router.authenticate(c).catch((error): undefined => {
        if (!(error instanceof Problem && error.status === 401)) throw error;
      });
    const headers = { "Content-Type": METRICS_CONTENT_TYPE, "Cache-Control": "no-store" };
    return c.body(await operations.getMetrics(token, findActor), 200, headers);
  });
}
