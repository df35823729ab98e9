// `npm run bench` times the cycle. `npm run bench -- NAME…` runs others, and `all` runs every one.
const BENCHMARKS = {
  cycle: async () => (await import("./cycle.js")).cycle(),
  agent: async () => (await import("./cycle.js")).agent(),
  growth: async () => (await import("./growth.js")).default(),
  inbox: async () => (await import("./scale.js")).inbox(),
  routes: async () => (await import("./scale.js")).routes(),
  idle: async () => (await import("./scale.js")).idle(),
  inspector: async () => (await import("./inspector.js")).default(),
  remote: async () => (await import("./remote.js")).default(),
  rows: async () => (await import("./rows.js")).default(),
  rules: async () => (await import("./rules.js")).default(),
  channels: async () => (await import("./channels.js")).default(),
  import: async () => (await import("./import.js")).default(),
};

const input = process.argv.slice(2);
const names = input.includes("all") ? Object.keys(BENCHMARKS) : input.length ? input : ["cycle"];
const unknownName = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknownName) {
  console.error(
    `There is no benchmark named ${unknownName}. Use all, or any of: ${Object.keys(BENCHMARKS).join(", ")}.`,
  );
  process.exit(2);
}
for (const name of names) {
  console.log(`\n${name}`);
  await BENCHMARKS[name]();
}
