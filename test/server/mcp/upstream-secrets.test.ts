import { expect, test } from "vitest";
import { maskSecrets } from "../../../nodes/common/redaction/text.js";
import { listUpstreamSecrets } from "../../../server/mcp/options.js";

test.each([
  [{ env: { DB_PASSWORD: "s3cr#t", MODE: "using" } }],
  [{ env: { DATABASE_URL: "postgres://app:s3cr%23t@db/app" } }],
  [{ headers: { authorization: "Bearer s3cr#t" } }],
  [{ args: ["--password", "s3cr#t", "--mode", "using"] }],
  [{ url: "https://mcp.example.com/?key=s3cr%23t" }],
])("a short credential in %j is masked, and other short values are not", (options) => {
  expect(maskSecrets("Refused using Bearer s3cr#t", listUpstreamSecrets(options), "[hidden]")).toBe(
    "Refused using Bearer [hidden]",
  );
});
