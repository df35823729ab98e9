import { build, install } from "./steps.js";

await install();
// Tests run the source, but the browser's tests load the built inspector.
await build();
process.argv.splice(2, 0, "run");
await import("../node_modules/vitest/vitest.mjs");
