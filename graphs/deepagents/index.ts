import type { ClientTool, ServerTool, StructuredToolInterface } from "@langchain/core/tools";
import type { InteropZodObject } from "@langchain/core/utils/types";
import type { AnyStateSchema } from "@langchain/langgraph";
import {
  type AnySubAgent,
  type CreateDeepAgentParams,
  createDeepAgent,
  StateBackend,
  type SubAgent,
  type SupportedResponseFormat,
} from "deepagents";
import { type AgentMiddleware, createAgent, modelRefusalMiddleware } from "langchain";
import type { Untyped } from "../../nodes/common/types.js";
import { createHumanInTheLoopError, GATES_ALL_TOOLS } from "../../nodes/execution/guard.js";
import { getAgentParts, getPregel, isLocalTool } from "../../nodes/execution/langgraph/structure.js";
import type { NamedTool, ToolSetting, ToolSettings } from "../gated-tools.js";
import type { MiddlewareOptions } from "../langchain/index.js";
import { addToolGate } from "../langchain/wrap-tool-call.js";
import { ToolGate } from "../tool-gate.js";
import { createFileSettings } from "./file-diff.js";

const OWNER = "createGatedDeepAgent";

const BUILT_IN_SETTINGS = {
  task: "passthrough",
  ls: "read",
  read_file: "read",
  glob: "read",
  grep: "read",
  write_todos: "draft",
  write_file: "modify",
  edit_file: "modify",
  delete: "delete",
  execute: "modify",
  start_async_task: "modify",
  update_async_task: "modify",
  cancel_async_task: "modify",
  check_async_task: "read",
  list_async_tasks: "read",
} as const satisfies Record<string, ToolSetting>;

type Settings = Record<string, ToolSetting | undefined>;
type AgentSpec = Pick<CreateDeepAgentParams, "backend" | "permissions"> & {
  tools?: readonly object[];
  middleware?: readonly AgentMiddleware[];
  interruptOn?: unknown;
};

const listTools = ({ tools = [], middleware = [] }: AgentSpec) =>
  [...tools, ...middleware.flatMap((entry) => entry.tools ?? [])].filter(isLocalTool) as StructuredToolInterface[];

/** The middleware of LangChain and deepagents whose tools have the built-in names. */
const BUILT_IN_MIDDLEWARE = [
  "FilesystemMiddleware",
  "subAgentMiddleware",
  "asyncSubAgentMiddleware",
  "todoListMiddleware",
];

/** A tier or options for a file tool are merged over its diff. */
function mergeSettings(spec: AgentSpec, settings: Settings): Settings {
  const { backend = (runtime: Untyped) => new StateBackend(runtime), permissions = [], middleware = [] } = spec;
  // The backend of a replaced filesystem middleware is unknown, so a diff could show another file.
  const hasOwnFilesystem = middleware.some(({ name }) => name === "FilesystemMiddleware");
  const defaults: Settings = {
    ...BUILT_IN_SETTINGS,
    ...(!hasOwnFilesystem && createFileSettings({ backend, permissions })),
  };
  // An author's tool does not get the tier of the built-in tool whose name it has.
  const ownMiddleware = middleware.filter(({ name }) => !BUILT_IN_MIDDLEWARE.includes(name));
  for (const { name } of listTools({ ...spec, middleware: ownMiddleware })) delete defaults[name];
  const merged = Object.entries(settings).map(([name, setting]) => {
    const base = Object.hasOwn(defaults, name) ? defaults[name] : undefined;
    if (typeof base !== "object" || setting === "passthrough") return [name, setting ?? base];
    return [name, { ...base, ...(typeof setting === "string" ? { tier: setting } : setting) }];
  });
  return { ...defaults, ...Object.fromEntries(merged) };
}

function createGate(spec: AgentSpec, settings: Settings): ToolGate {
  if (spec.interruptOn) throw createHumanInTheLoopError("a deep agent");
  const merged = mergeSettings(spec, settings);
  const isWrapped = Boolean(spec.middleware?.some((entry) => entry.wrapToolCall));
  return Object.assign(new ToolGate(OWNER, merged, Object.keys(merged)), { isWrapped, isDeepAgent: true });
}

/**
 * deepagents ends each agent's stack with `modelRefusalMiddleware`, and replaces an entry that has the same name. Under
 * that name the gate follows the skills middleware, which supplies tools, and reaches the general-purpose subagent.
 */
function appendGate(middleware: readonly AgentMiddleware[] = [], gate: ToolGate): AgentMiddleware[] {
  const builtIn: AgentMiddleware = modelRefusalMiddleware();
  const refusal = middleware.find(({ name }) => name === builtIn.name) ?? builtIn;
  return [...middleware.filter((entry) => entry !== refusal), addToolGate(refusal, gate)];
}

/** Returns the subagent with a gate, and adds that gate to the parent's. */
function gateSubagent(subagent: AnySubAgent, parent: AgentSpec, parentGate: ToolGate, settings: Settings): AnySubAgent {
  const { name } = subagent;
  if ("graphId" in subagent) return subagent;
  if (!("runnable" in subagent)) {
    const { tools = parent.tools, permissions = parent.permissions, middleware = [], mode } = subagent as SubAgent;
    const inherited = mode === "fork" ? (parent.middleware ?? []) : [];
    const spec = {
      ...subagent,
      backend: parent.backend,
      tools,
      permissions,
      middleware: [...inherited, ...middleware],
    };
    const gate = createGate(spec, settings);
    parentGate.subagents.push({ name, gate, tools: listTools(spec) });
    return { ...subagent, middleware: appendGate(middleware, gate) };
  }
  const { middleware, tools } = getAgentParts(subagent.runnable);
  const { options } = subagent.runnable as Untyped;
  // Any other graph gates its own tools, or the run-time guard refuses them.
  if (!options?.model || middleware.some((entry) => GATES_ALL_TOOLS in entry)) return subagent;
  const gate = new ToolGate(OWNER, settings);
  gate.isWrapped = middleware.some((entry) => entry.wrapToolCall);
  parentGate.subagents.push({ name, gate, tools: tools as StructuredToolInterface[] });
  const agent = createAgent({ ...options, middleware: [...middleware, addToolGate({ name: OWNER }, gate)] });
  return { ...subagent, runnable: agent.withConfig(getPregel(subagent.runnable).config ?? {}) };
}

type ListedTools<Owner> = Owner extends { runnable: unknown }
  ? NamedTool
  : Owner extends { tools?: readonly (infer Tool)[] }
    ? Extract<Tool, NamedTool>
    : never;

/**
 * `createDeepAgent`, with every tool of the agent and of its subagents gated. Reading files needs no approval, and a
 * write or an edit is shown as a diff.
 */
export function createGatedDeepAgent<
  Response extends SupportedResponseFormat = SupportedResponseFormat,
  Context extends InteropZodObject = InteropZodObject,
  const Middleware extends readonly AgentMiddleware[] = readonly [],
  const Subagents extends readonly AnySubAgent[] = readonly [],
  const Tools extends readonly (ClientTool | ServerTool)[] = readonly [],
  State extends AnyStateSchema | InteropZodObject | undefined = undefined,
  const Skills extends readonly string[] | undefined = undefined,
  const RuntimeName extends string = never,
>(
  params: CreateDeepAgentParams<Response, Context, Middleware, Subagents, Tools, State, Skills> = {},
  settings: NoInfer<
    ToolSettings<
      (
        | Extract<Tools[number], NamedTool>
        | ListedTools<Subagents[number] | Middleware[number]>
        | (Subagents[number] extends { middleware?: readonly (infer Entry)[] } ? ListedTools<Entry> : never)
        | { name: keyof typeof BUILT_IN_SETTINGS | RuntimeName }
      )[]
    >
  > = {},
  { runtimeTools = [] }: MiddlewareOptions<RuntimeName> = {},
) {
  const spec = params as AgentSpec;
  const namesGate = new ToolGate(OWNER, settings, runtimeTools);
  const gate = createGate(spec, settings as Settings);
  const subagents = (params.subagents ?? []).map((subagent) =>
    gateSubagent(subagent, spec, gate, settings as Settings),
  );
  const toolNames = [listTools(spec), ...gate.subagents.map(({ tools }) => tools)].flat().map(({ name }) => name);
  const mayGainTools = [params, ...(params.subagents ?? [])].some(
    (agent) => "middleware" in agent && agent.middleware?.some((entry: AgentMiddleware) => entry.wrapToolCall),
  );
  namesGate.checkNames([...new Set([...toolNames, ...Object.keys(BUILT_IN_SETTINGS)])], mayGainTools);
  const gatedParams = { ...params, subagents, middleware: appendGate(spec.middleware, gate) };
  return createDeepAgent(gatedParams as unknown as typeof params);
}
