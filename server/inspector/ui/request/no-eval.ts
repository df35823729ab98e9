import { config } from "zod";

// Must run before any schema is created: zod would otherwise try `eval`, which the content security policy reports as a violation.
config({ jitless: true });
