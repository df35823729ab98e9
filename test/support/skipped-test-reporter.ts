import type { Reporter, TestModule } from "vitest/node";
import { isCi, unmetRequirements } from "./requirements.js";

/** Reports excluded test files. In CI, an excluded or skipped test fails the run. */
export const skippedTestReporter: Reporter = {
  onTestRunEnd(modules: readonly TestModule[]) {
    for (const requirement of unmetRequirements) console.log(`Left out ${requirement.files}: ${requirement.remedy}.`);
    if (!isCi) return;
    const listTests = (state: "passed" | "failed" | "skipped") =>
      modules.flatMap((module) => [...module.children.allTests(state)]);
    const skipped = listTests("skipped");
    for (const test of skipped) console.log(`Skipped: ${test.fullName}`);
    if (skipped.length > 0 || unmetRequirements.some((requirement) => !requirement.isOptional)) {
      console.error("CI must run every test.");
      process.exitCode = 1;
    }
    console.log(
      `${listTests("passed").length} passed, ${listTests("failed").length} failed, ${skipped.length} skipped`,
    );
  },
};
