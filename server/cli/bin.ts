#!/usr/bin/env node
import { main } from "./main.js";

// Ignores EPIPE, as a reader such as `head` can exit early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

await main(process.argv.slice(2));

// The configuration can keep a pool or timer open, so exit explicitly once the output is flushed.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit();
