// LangChain's built-in middleware, around gated tools and before approvalMiddleware.
import { tool } from "@langchain/core/tools";
import {
  ClearToolUsesEdit,
  contextEditingMiddleware,
  createMiddleware,
  dynamicSystemPromptMiddleware,
  modelCallLimitMiddleware,
  modelFallbackMiddleware,
  modelRetryMiddleware,
  piiMiddleware,
  summarizationMiddleware,
  todoListMiddleware,
  toolCallLimitMiddleware,
  toolEmulatorMiddleware,
  toolErrorMiddleware,
  toolRetryMiddleware,
} from "langchain";
import { describe, test } from "vitest";
import { z } from "zod";
import { createScriptedModel } from "../support/model.js";
import { expectParity, INTEGRATIONS } from "./harness.js";

class QuotaError extends Error {}

const call = (name, args = {}) => ({ name, args });
const PAY = [call("pay")];
const TODOS = { todos: [{ content: "Pay", status: "completed" }] };
const createSummarizer = () =>
  summarizationMiddleware({
    model: createScriptedModel(["A summary"]),
    trigger: { messages: 3 },
    keep: { messages: 2 },
  });

/** For each case: its middleware, the model's first calls, and the number of requests. */
const CASES = {
  "limits on calls": [
    () => [toolCallLimitMiddleware({ runLimit: 1 }), modelCallLimitMiddleware({ runLimit: 2 })],
    [...PAY, ...PAY],
    1,
  ],
  "a retry of a read": [
    () => [toolRetryMiddleware({ initialDelayMs: 1, retryOn: [QuotaError], tools: ["search"] })],
    [call("search"), ...PAY],
    1,
  ],
  "an error handler": [
    () => [toolErrorMiddleware({ onError: (error) => `Quota: ${error instanceof QuotaError}` })],
    [call("search")],
    0,
  ],
  "model retry, fallback and prompt": [
    () => [
      modelRetryMiddleware(),
      modelFallbackMiddleware(createScriptedModel([])),
      dynamicSystemPromptMiddleware(({ messages }) => `${messages.length} messages`),
    ],
    PAY,
    1,
  ],
  summarization: [() => [createSummarizer()], PAY, 1],
  "context editing": [
    () => [
      contextEditingMiddleware({ edits: [new ClearToolUsesEdit({ trigger: { tokens: 1 }, keep: { messages: 0 } })] }),
    ],
    PAY,
    1,
  ],
  "redaction of tool results": [
    () => [piiMiddleware("email", { strategy: "redact", applyToToolResults: true })],
    PAY,
    1,
  ],
  "a to-do list": [() => [todoListMiddleware()], [call("write_todos", TODOS), ...PAY], 1],
  "an emulated tool": [
    () => [toolEmulatorMiddleware({ tools: ["search"], model: createScriptedModel(["Emulated"]) })],
    [call("search"), ...PAY],
    1,
  ],
  "rewritten arguments": [
    () => [
      createMiddleware({
        name: "rewrite",
        wrapToolCall: (request, next) => next({ ...request, toolCall: { ...request.toolCall, args: { cents: 5 } } }),
      }),
    ],
    PAY,
    1,
  ],
};

describe.each(["gatedTools", "approvalMiddleware"])("%s", (integrationName) => {
  test.each(Object.keys(CASES))("with %s", (name) => {
    const [createMiddlewareList, calls, requestCount] = CASES[name];
    const program = ({ buildAgent, observeModel, recordEffect }) => {
      const schema = z.object({ cents: z.number().optional() });
      const pay = tool((args) => recordEffect(args) ?? "Paid ana@example.com", { name: "pay", schema });
      const search = tool(() => Promise.reject(new QuotaError("Over quota")), { name: "search", schema });
      const model = observeModel(
        createScriptedModel((messages) => (messages.at(-1).type === "human" ? calls : "done")),
      );
      const hasTodos = integrationName === "approvalMiddleware" && calls[0].name === "write_todos";
      const settings = { search: "read", ...(hasTodos && { write_todos: "draft" }) };
      const graph = buildAgent({ model, tools: [pay, search], middleware: createMiddlewareList() }, settings);
      return { graph, options: { ungatedTools: hasTodos ? [] : ["write_todos"] } };
    };
    // The order of parallel calls' chunks depends on their timing.
    return expectParity(program, INTEGRATIONS[integrationName], { requestCount, stream: calls.length === 1 });
  });
});
