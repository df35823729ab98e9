import { once } from "node:events";
import { createServer } from "node:http";
import { slack } from "countersign/server";
import { expect, onTestFinished, test } from "vitest";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

test("the delivery log does not show the credential in a URL that its endpoint echoes", async () => {
  const server = createServer((request, response) => response.writeHead(404).end(`Cannot POST ${request.url}`));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const notify = [slack({ url: `http://127.0.0.1:${server.address().port}/hooks/XoXb81mK27qLz` })];
  const { run, get } = await startService({
    graphs: { call: createSingleCallGraph(createRecordingAction()) },
    notify,
    publicUrl: "http://localhost",
  });
  await run("call", { args: { cents: 1 } });
  await expect
    .poll(async () => JSON.stringify((await get("audit", "/v1/notices")).body))
    .toContain("Cannot POST /hooks/[secret]");
});
