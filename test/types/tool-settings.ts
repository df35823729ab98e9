// The settings of gated tools. test/docs.test.ts type-checks this program; it is never run.
import { defineAction, gatedToolNode, gatedTools } from "countersign";
import { createGatedDeepAgent } from "countersign/deepagents";
import { approvalMiddleware } from "countersign/langchain";
import { createAgent, type StructuredTool, tool } from "langchain";
import { z } from "zod";

const schema = z.object({ query: z.string() });
const search = tool(() => "", { name: "search", schema });
const refund = defineAction({ name: "refund", schema, execute: () => "" });
declare const loadedTools: StructuredTool[];
const tools = [search];
const subagent = { name: "researcher", description: "", systemPrompt: "", tools };

gatedTools([search, refund], { search: "read", refund: { tier: "purchase" } });
gatedTools([search, ...loadedTools], { other: "read" });
createAgent({ model: "m", tools, middleware: [approvalMiddleware({ search: "read" })] });
createGatedDeepAgent({ subagents: [subagent] }, { search: "read", write_file: "draft" });
createGatedDeepAgent({ tools: loadedTools }, { other: "read" });
createGatedDeepAgent({ tools }, { other: "read" }, { runtimeTools: ["other"] });

// @ts-expect-error
gatedTools([search, refund], { serach: "read" });
// @ts-expect-error
gatedToolNode([search, refund], { refnud: "read" });
// @ts-expect-error
approvalMiddleware<typeof tools>({ serach: "read" });
// @ts-expect-error
approvalMiddleware({ search: "raed" });
// @ts-expect-error
approvalMiddleware({ search: { teir: "read" } });
// @ts-expect-error
createGatedDeepAgent({ tools }, { serach: "read" });
// @ts-expect-error
createGatedDeepAgent({ subagents: [subagent] }, { writ_file: "draft" });
