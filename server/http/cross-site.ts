import type { Context } from "hono";
import { Problem } from "../../nodes/common/errors.js";

/** CSRF protection. Non-browser clients send neither header, and pass without a token. */
export function assertSameSite(c: Context, publicUrl: string | undefined) {
  const [site, origin] = [c.req.header("sec-fetch-site"), c.req.header("origin")];
  if (site === "same-origin" || (publicUrl && origin === new URL(publicUrl).origin)) return;
  // A proxy that terminates TLS changes the scheme, so only the host is compared.
  const isSameHost = origin === undefined || (URL.canParse(origin) && new URL(origin).host === new URL(c.req.url).host);
  if (isSameHost && (site === undefined || site === "none")) return;
  throw new Problem("cross_site", {
    status: 403,
    detail: "Cross-site write requests are not allowed.",
    remedy: "If that page is this service behind a proxy, set `publicUrl` to its URL.",
  });
}
