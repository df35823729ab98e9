// Serves the built inspector. Every URL in a page is relative, so that it works under any path prefix.
import { hash } from "node:crypto";
import type { Context } from "hono";
import { compress } from "hono/compress";
import { basePath } from "hono/route";
import { getMimeType } from "hono/utils/mime";
import { Problem } from "../../../nodes/common/errors.js";
import { createNotFoundError } from "../../auth/permissions.js";
import type { Router } from "../router.js";

const PAGE_PATHS = [
  "/",
  "/history",
  "/history/access",
  "/overview",
  "/people",
  "/requests/:id",
  "/requests/:id/record",
  "/threads",
  "/threads/:id",
];

/** Behind a proxy that strips the prefix, only the browser knows whether the prefix ended in a slash. */
const TRAILING_SLASH_SCRIPT =
  'location.pathname.endsWith("/")||location.replace(location.href.replace(/[?#]|$/,"/$&"))';

const HEADERS = {
  "Content-Security-Policy": [
    "default-src 'none'",
    `script-src 'self' 'sha256-${hash("sha256", TRAILING_SLASH_SCRIPT, "base64")}'`,
    ...["style", "font", "img", "connect", "frame"].map((kind) => `${kind}-src 'self'`),
    ...["base-uri", "form-action", "frame-ancestors"].map((directive) => `${directive} 'none'`),
  ].join("; "),
  "X-Frame-Options": "DENY",
  "X-Content-Type-Options": "nosniff",
  "Referrer-Policy": "same-origin",
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cache-Control": "no-cache",
};

/** The files are embedded in a module, so that a bundler includes them. */
async function loadAssets() {
  const { ASSETS } = await import("#inspector-assets").catch((cause) => {
    const detail = "The inspector is not built.";
    throw new Problem("not_built", { status: 503, detail, remedy: "Run `npm run build`.", cause });
  });
  return new Map(Object.entries(ASSETS).map(([name, base64]) => [name, Uint8Array.fromBase64(base64)]));
}

export function addInspectorPageRoutes({ app }: Router, { hasCustomIdentity }: { hasCustomIdentity: boolean }) {
  let assets: Awaited<ReturnType<typeof loadAssets>> | undefined;
  const getAsset = async (name: string) => {
    assets ??= await loadAssets();
    return assets.get(name);
  };

  /** `root` is the service's URL, relative to the page's. */
  async function renderPage(c: Context, root: string) {
    const html = new TextDecoder()
      .decode(await getAsset("index.html"))
      .replaceAll('="./', () => `="${root}assets/`)
      .replace('"custom"', hasCustomIdentity ? '"custom"' : '"built-in"')
      .replace("<title>", (tag) => (c.req.path === "/" ? `<script>${TRAILING_SLASH_SCRIPT}</script>${tag}` : tag));
    return c.html(html, 200, HEADERS);
  }

  for (const path of PAGE_PATHS) {
    app.get(path, (c) => {
      // Mounted at /tools, the index page is /tools, with no trailing slash.
      const mount = path === "/" && c.req.path.split("/").at(-1);
      return renderPage(
        c,
        mount ? `./${encodeURIComponent(mount)}/` : "../".repeat(path.split("/").length - 2) || "./",
      );
    });
  }
  app.get("/assets/:name", compress(), async (c) => {
    const name = c.req.param("name");
    const body = name === "index.html" ? undefined : await getAsset(name);
    if (!body) throw createNotFoundError("file");
    return c.body(body, 200, {
      "Content-Type": getMimeType(name) ?? "text/plain; charset=utf-8",
      "Cache-Control": "public, max-age=31536000, immutable",
      "X-Content-Type-Options": "nosniff",
      Vary: "Accept-Encoding",
    });
  });
  // Hono has no other way to match /tools/ in an app that is mounted at /tools.
  app.get("/*", async (c, next) => (c.req.path === `${basePath(c)}/` ? renderPage(c, "./") : next()));
}
