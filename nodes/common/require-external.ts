import { createRequire } from "node:module";

/** Node's own `require`, whose modules a bundler leaves out. A CommonJS bundle has no `import.meta.url`. */
export const requireExternal = createRequire(import.meta.url ?? __filename);
