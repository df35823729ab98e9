import { defineConfig } from "vitest/config";
import base, { shared } from "../../../vitest.config.js";

export default defineConfig({
  test: {
    ...shared,
    globalSetup: base.test.globalSetup,
    include: ["test/**/*.n8n.test.ts"],
    exclude: [],
    reporters: ["verbose"],
    testTimeout: 400_000,
    hookTimeout: 1_200_000,
    expect: { poll: { timeout: 300_000, interval: 250 } },
  },
});
