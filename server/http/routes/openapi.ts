import { VERSION } from "../../common/version.js";
import type { Router } from "../router.js";

/** The OpenAPI document requires no authentication. */
export function addOpenApiRoutes({ app }: Router, { publicUrl }: { publicUrl?: string }) {
  app.openAPIRegistry.registerComponent("securitySchemes", "key", { type: "http", scheme: "bearer" });
  let document: object | undefined;
  app.get("/openapi.json", (c) => {
    document ??= app.getOpenAPI31Document({
      openapi: "3.1.0",
      info: { title: "Countersign", version: VERSION },
      servers: [{ url: publicUrl ?? "." }],
      security: [{ key: [] }],
    });
    return c.json(document);
  });
}
