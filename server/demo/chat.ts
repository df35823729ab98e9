// Serves the chat page, whose source is in chat-ui.
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { Hono } from "hono";
import { html } from "hono/html";

/** Bundles on demand, so that neither the inspector nor the package contains the SDK. */
async function bundlePage() {
  // Relative to the repository, as this module runs from both the source and `dist`.
  const entryUrl = new URL("server/demo/chat-ui/main.tsx", import.meta.resolve("countersign/package.json"));
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(entryUrl)],
    bundle: true,
    minify: true,
    format: "esm",
    jsx: "automatic",
    outdir: "chat",
    write: false,
  });
  const getText = (extension: string) => outputFiles.find(({ path }) => path.endsWith(extension))?.text ?? "";
  return { script: getText(".js"), styles: getText(".css") };
}

const renderPage = (customerKey: string) => html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>Chat · Countersign demo</title>
  <link rel="icon" href="/demo/icon.svg">
  <link rel="stylesheet" href="/demo/page.css">
  <link rel="stylesheet" href="/demo/chat/main.css">
  <script type="module" src="/demo/chat/main.js"></script>
</head>
<body>
  <header><h1>Chat as Maya, a customer</h1><a href="/demo/chat">New chat</a><a href="/demo">Support desk</a></header>
  <main data-api-key="${customerKey}"></main>
</body>
</html>`;

/** The page calls the service with `customerKey`, so that the signed-in reviewer is not the requester. */
export function createChatApp(customerKey: string) {
  let bundle: ReturnType<typeof bundlePage> | undefined;
  const getBundle = () => (bundle ??= bundlePage());
  return new Hono()
    .get("/", (c) => c.html(renderPage(customerKey)))
    .get("/main.js", async (c) => c.body((await getBundle()).script, 200, { "Content-Type": "text/javascript" }))
    .get("/main.css", async (c) => c.body((await getBundle()).styles, 200, { "Content-Type": "text/css" }));
}
