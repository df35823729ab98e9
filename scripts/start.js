import { build, install } from "./steps.js";

// npm passes a signal only to the shell between us, which may die and tell nobody.
if (process.env.npm_lifecycle_event === "start") {
  const shell = process.ppid;
  const watch = setInterval(() => {
    if (process.ppid === shell) return;
    clearInterval(watch);
    process.kill(process.pid, "SIGTERM");
  }, 200).unref();
}

await install();
await build();
// In this process, so that every signal reaches the demo.
await import("../dist/server/demo/main.js");
