import { afterAll, expect } from "vitest";
import { installTracer } from "./tracer.js";

const counts = installTracer();

afterAll(() => expect(counts.gateGraphRuns, "the file must reach the traced path").toBeGreaterThan(0));
