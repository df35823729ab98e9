// The API schemas of the inspector's routes. They are public, and use the same permissions as other routes.
import { z } from "zod";
import { boundedText, Name } from "../../../nodes/domain/schemas.js";
import { isoTime, optionalFilter } from "./common.js";
import { RequestView } from "./requests.js";

export const InboxRow = RequestView.pick({
  ...({ id: true, threadId: true, toolCallId: true, subject: true, action: true, tier: true, version: true } as const),
  ...({ requester: true, createdAt: true, expiresAt: true, status: true, outcome: true } as const),
  ...({ votes: true, decided: true, can: true } as const),
})
  .extend({
    title: z.string().optional().describe("From its `display`. Ends in … if truncated"),
    gist: z.string().describe("Its arguments in one line, truncated in the same way"),
    quorum: z
      .int()
      .nullable()
      .describe("The required approval count: 0 where the policy decided, null where several groups must approve"),
  })
  .meta({ id: "InboxRow" });
export type InboxRow = z.infer<typeof InboxRow>;

export const ActionView = z
  .object({
    name: z.string(),
    description: z.string().optional(),
    schema: z.record(z.string(), z.unknown()).describe("The JSON Schema of its arguments"),
    sensitive: z.array(z.string()).describe("The paths of its sensitive arguments"),
  })
  .meta({ id: "Action" });
export type ActionView = z.infer<typeof ActionView>;

export const HtmlQuery = z.strictObject({ version: z.coerce.number().int().min(1) });

const Topology = z.object({
  nodes: z.array(z.string()),
  edges: z.array(z.object({ from: z.string(), to: z.string(), conditional: z.boolean() })),
});
export type Topology = z.infer<typeof Topology>;

const nodePath = z.array(z.string()).describe("Node names, from the root graph inwards");

export const GraphView = Topology.extend({ subgraphs: z.array(Topology.extend({ path: nodePath })) }).meta({
  id: "Graph",
});
export type GraphView = z.infer<typeof GraphView>;

export const StepsQuery = z.strictObject({
  checkpointNs: boundedText
    .regex(/^[^\0]*$/)
    .optional()
    .describe("A subgraph's namespace, from a step's task"),
  cursor: optionalFilter(Name),
  limit: optionalFilter(z.coerce.number().int().min(1).max(200)),
});

export const StepView = z.object({
  id: z.string().describe("The checkpoint's id"),
  parentId: z.string().optional(),
  step: z.int(),
  source: z.string().describe("input, loop, update or fork"),
  createdAt: isoTime,
  tasks: z
    .array(z.object({ id: z.string(), name: z.string(), checkpointNs: z.string().optional() }))
    .describe("The tasks that run from here. A subgraph's task has its namespace"),
  messageIds: z
    .array(z.string())
    .optional()
    .describe("The messages that it adds, for users who may inspect the thread"),
});
export type StepView = z.infer<typeof StepView>;

export const StepsView = z
  .object({
    items: z.array(StepView),
    cursor: z.string().nullable(),
    openTasks: z
      .array(z.object({ path: nodePath, hasFailed: z.boolean() }))
      .describe("The unfinished tasks of the latest checkpoint, in their innermost subgraph"),
  })
  .meta({ id: "Steps" });
export type StepsView = z.infer<typeof StepsView>;

export const OverviewQuery = z.strictObject({ days: z.coerce.number().int().min(1).max(366).default(7) });

export const DecisionStatistics = z.object({
  waiting: z.int().describe("Currently pending, regardless of age"),
  approved: z.int().describe("Approved as proposed"),
  edited: z.int().describe("Approved after an edit"),
  denied: z.int(),
  expired: z.int(),
  allowedByPolicy: z.int(),
  deniedByPolicy: z.int(),
  median: z.number().nullable().describe("Milliseconds from proposal to decision. Nearest rank, at most 19% too high"),
  p90: z.number().nullable(),
});
export type DecisionStatistics = z.infer<typeof DecisionStatistics>;

export const Category = DecisionStatistics.omit({ median: true, p90: true }).keyof();
export type Category = z.infer<typeof Category>;

export const OverviewView = z
  .object({
    total: DecisionStatistics,
    actions: z.array(DecisionStatistics.extend({ action: z.string() })),
    rules: z.array(
      DecisionStatistics.extend({ rule: z.string().nullable().describe("Null for rulings without a rule name") }),
    ),
  })
  .meta({ id: "Overview" });
export type OverviewView = z.infer<typeof OverviewView>;
