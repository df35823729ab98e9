// What `npm start` runs.
import { printError, writeLines } from "../cli/terminal.js";

writeLines(["Starting the demo…"], process.stderr);
try {
  const demo = await (await import("./demo.js")).startDemo(process.env);
  // Not `once`: under npm one Ctrl-C arrives twice.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => demo.close().then(() => process.exit(0)));
  writeLines(demo.lines);
} catch (error) {
  printError(error, {});
  process.exit(1);
}
