import type { CheckpointMetadata } from "@langchain/langgraph";
import { z } from "zod";
import { PROPOSAL_GRAPH } from "../../../graphs/proposal.js";
import { getErrorMessage } from "../../../nodes/common/errors.js";
import { describeIssues } from "../../../nodes/common/options.js";
import { getTenant } from "../../../nodes/domain/request.js";
import { Name } from "../../../nodes/domain/schemas.js";
import { toScopedThreadId } from "../../../nodes/domain/thread-id.js";
import { type Identity, IN_PROCESS, parseUser } from "../../auth/identity.js";
import { StartBody } from "../../common/schemas/threads.js";
import { type Registry, requirement } from "../../runner/registry.js";
import type { ThreadUpdate } from "../../runner/thread-transitions.js";
import type { Clock } from "../../store/clock.js";
import type { Db } from "../../store/db.js";
import { SourceSaver, withReadOnlySnapshot } from "../../store/import-source.js";
import { getThreadTarget } from "../../store/operations.js";
import { isUnavailable } from "../../store/postgres.js";
import { readTenantThread } from "../../store/threads.js";
import type { Thread } from "../../store/types.js";
import type { Writer } from "../../store/write.js";
import { type PlanOptions, planThread } from "./plan.js";

/** What a stock checkpoint does not record about its thread. */
const Assignment = z.strictObject({ graph: Name, starter: Name, tenant: Name.optional(), subject: Name.optional() });
export type Assignment = z.input<typeof Assignment>;

export interface ImportDependencies extends PlanOptions {
  source: Db;
  db: Db;
  clock: Clock;
  writer: Writer;
  registry: Registry;
  identity: Identity;
  hasCustomIdentity: boolean;
  maxStateBytes: number;
  dryRun?: boolean;
  /** Returns an `Assignment`, or undefined to leave the thread out. */
  assign(thread: { id: string; metadata?: CheckpointMetadata; values: Record<string, unknown> }): unknown;
}

export type ImportResult =
  | { result: "imported"; status: ThreadUpdate["status"] }
  | { result: "unchanged" | "excluded" }
  | { result: "skipped"; reason: string };

const IMPORT_CHANNEL = "import";
/** The checkpoint format of LangGraph.js 1. Earlier formats name their triggers differently. */
const CHECKPOINT_VERSION = 4;

function parseOrThrow<Schema extends z.ZodType>(label: string, schema: Schema, value: unknown): z.output<Schema> {
  const { success, data, error } = schema.safeParse(value);
  if (success) return data;
  throw new Error(`${label} is invalid: ${describeIssues(error.issues)}.`);
}

/** Without a custom `identity`, an in-process caller may name any user, so a starter needs no account. */
async function resolveStarter(
  { identity, hasCustomIdentity }: ImportDependencies,
  { starter: id, tenant }: Assignment,
) {
  const user = await identity.find(id, tenant ?? null);
  if (!user && hasCustomIdentity) throw new Error(`identity.find does not know its starter, ${id}.`);
  if (!user) return { starter: { id, roles: ["requester"], tenant }, channel: IN_PROCESS };
  const starter = parseUser(user, "The result of identity.find");
  if (tenant !== undefined && getTenant(starter) !== tenant)
    throw new Error(`Its starter, ${id}, is not in the tenant ${tenant}.`);
  return { starter, channel: IMPORT_CHANNEL };
}

async function readSourceThread({ maxStateBytes }: ImportDependencies, saver: SourceSaver) {
  const { namespaces, types, maxBytes } = await saver.readSummary();
  const unknownType = types.find((type) => type !== "json" && type !== "bytes");
  if (unknownType !== undefined)
    throw new Error(`It has values of the type ${unknownType}, from Python or a custom serializer.`);
  if (maxBytes > maxStateBytes)
    throw new Error(`It has a value of ${maxBytes} bytes, and maxStateBytes is ${maxStateBytes}.`);
  const head = await saver.getTuple({});
  if (!head) throw new Error("It has no checkpoint of a root graph.");
  const { v: version } = head.checkpoint;
  if (version < CHECKPOINT_VERSION)
    throw new Error(`Its checkpoint has format ${version}, which predates LangGraph.js 1.`);
  return { saver, head, namespaces, maxBytes };
}

/** Stores the thread, its checkpoints and its audit event in one transaction. */
function storeThread(
  { db, writer, source }: ImportDependencies,
  thread: Thread,
  update: ThreadUpdate,
  { saver, head, maxBytes }: Awaited<ReturnType<typeof readSourceThread>>,
) {
  return db.transaction(async (tx) => {
    for (const id of [thread.id, toScopedThreadId(thread.id, thread.tenant)]) {
      if ((await writer.write({ thread: id, create: { ...thread, id } }, tx)).verdict !== "stored") {
        // A concurrent import or start took the id, unless another tenant has it.
        if (await readTenantThread(tx, thread.tenant, thread.id)) return false;
        continue;
      }
      for await (const rows of saver.readRows(maxBytes)) await writer.write({ thread: id, ...rows }, tx);
      const checkpointId = head.checkpoint.id;
      const addedHead = saver.addedRows.checkpoints.find(([namespace]) => namespace === "")?.[1] as string | undefined;
      const { graph, state } = thread;
      const facts = {
        graph,
        starter: state.starter.id,
        status: update.status,
        sourceSchema: source.schema,
        checkpointId,
      };
      const operations = [{ ...getThreadTarget(thread), type: "thread.imported", channel: "cli", facts } as const];
      const set = { ...update, head: addedHead ?? checkpointId, requirements: thread.requirements };
      await writer.write({ thread: id, ...saver.addedRows, set, operations }, tx);
      return true;
    }
    return false;
  });
}

async function copyThread(dependencies: ImportDependencies, snapshot: Db, id: string): Promise<ImportResult> {
  const { db, clock, registry, assign, dryRun } = dependencies;
  parseOrThrow("Its id", StartBody.shape.id, id);
  const source = await readSourceThread(dependencies, new SourceSaver(snapshot, id));
  const { metadata, checkpoint } = source.head;
  const assigned = await assign({ id, metadata, values: checkpoint.channel_values });
  if (assigned === undefined) return { result: "excluded" };
  const assignment = parseOrThrow("The result of --map", Assignment, assigned);
  const { graph: graphName, subject } = assignment;
  const graph = graphName === PROPOSAL_GRAPH ? undefined : registry.graphs.get(graphName);
  if (!graph) throw new Error(`There is no graph named ${graphName}.`);

  const state = { ...(await resolveStarter(dependencies, assignment)), origin: `import ${checkpoint.id}` };
  const tenant = getTenant(state.starter);
  const existing = (await readTenantThread(db, tenant, id))?.thread;
  if (existing?.state.origin === state.origin) return { result: "unchanged" };
  if (existing?.state.origin?.startsWith("import ")) {
    throw new Error("It changed in the source after its import, so the old deployment had not stopped.");
  }
  if (existing) throw new Error("Another thread has its id.");

  const update = await planThread({ ...source, graph }, state, dependencies);
  const requirements = [requirement.graph(graphName)];
  const thread: Thread = {
    id,
    tenant,
    graph: graphName,
    subject,
    status: "running",
    fence: 0,
    turn: 0,
    requirements,
    createdAt: clock.now(),
    state,
  };
  if (!dryRun && !(await storeThread(dependencies, thread, update, source)))
    throw new Error("Another thread has its id.");
  return { result: "imported", status: update.status };
}

/** Imports one thread, wholly or not at all. Rejects only if a database is unavailable. */
export const importThread = (dependencies: ImportDependencies, id: string): Promise<ImportResult> =>
  withReadOnlySnapshot(dependencies.source, (snapshot) =>
    copyThread(dependencies, snapshot, id).catch((error): ImportResult => {
      if (isUnavailable(error)) throw error;
      return { result: "skipped", reason: getErrorMessage(error) };
    }),
  );
