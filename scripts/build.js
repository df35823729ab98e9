import { build, install } from "./steps.js";

// As `prepare`, this runs at the end of an install, or for `npm pack`.
if (process.env.npm_lifecycle_event !== "prepare" || process.env.npm_command === "pack") await install();
await build();
