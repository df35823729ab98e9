import { cors } from "hono/cors";
import type { Router } from "./router.js";

/** Admits browsers on `origins` to the APIs. Without any, no response has a CORS header. */
export function addCors(router: Router, origins: string[]) {
  if (!origins.length) return;
  const middleware = cors({
    origin: origins,
    credentials: true,
    exposeHeaders: ["Content-Location", "Location", "Retry-After", "X-Pagination-Next"],
    maxAge: 600,
  });
  for (const path of ["/v1/*", "/langgraph/*"]) router.app.use(path, middleware);
}
