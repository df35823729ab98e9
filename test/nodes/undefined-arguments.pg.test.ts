import { START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { deleteRows, updateRows } from "countersign/actions";
import { createClient } from "countersign/client";
import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { generateSchemaName, postgresUrl } from "../support/database.js";
import { CallState, createRecordingAction, startService } from "../support/service.js";

const pool = new pg.Pool({ connectionString: postgresUrl });
const schema = generateSchemaName();
const table = `${schema}.orders`;
const address = z.object({ city: z.string(), unit: z.string().optional() });
const actions = {
  remove: deleteRows({ name: "remove", database: pool, table }),
  update: updateRows({ name: "update", database: pool, table, columns: ["status", "customer_id"] }),
  ship: createRecordingAction({
    name: "ship",
    schema: z.object({
      note: z.string().optional(),
      stops: z.array(address.nullable()).optional(),
      filters: z.array(z.record(z.string(), z.unknown())).optional(),
      body: z.unknown().optional(),
    }),
    resolve: (args) => ({ ...args, stops: args.stops?.map((stop) => ({ ...stop, postalCode: undefined })) }),
  }),
  lookup: createRecordingAction({
    name: "lookup",
    schema: z.object({ where: z.record(z.string(), z.unknown()) }),
    resolve: ({ where }) => ({ where: { ...where, owner: undefined } }),
  }),
};
let pendingArgs;
let server;
let client;

beforeAll(async () => {
  await pool.query(`create schema ${schema}; create table ${table} (id int primary key, customer_id int, status text);
    insert into ${table} values (1, 1, 'draft'), (2, 2, 'draft')`);
  const createGraph = (action) =>
    new StateGraph(CallState)
      .addNode("call", gated(action, { args: () => pendingArgs }))
      .addEdge(START, "call")
      .compile();
  const graphs = Object.fromEntries(Object.entries(actions).map(([name, action]) => [name, createGraph(action)]));
  server = await startService({ keep: true, graphs, actions: Object.values(actions) });
  client = createClient({ url: (await server.service.listen({ port: 0 })).url, key: "bot" });
});
afterAll(async () => {
  await server.service.close();
  await pool.end();
});

function runGraph(name, args) {
  pendingArgs = args;
  return server.run(name, {});
}

test.each([
  ["remove", { where: { customer_id: undefined, status: "draft" } }, "args.where.customer_id"],
  ["update", { where: { id: 1 }, set: { status: "sent", customer_id: undefined } }, "args.set.customer_id"],
  ["ship", { filters: [{ owner: undefined }] }, "args.filters.0.owner"],
  ["ship", { body: { patch: { email: undefined } } }, "args.body.patch.email"],
  ["lookup", { where: { status: "draft" } }, "args.where.owner"],
])("%s with %j is refused by name, in a graph and through the client", async (action, args, path) => {
  const message = expect.stringContaining(`${path} is undefined`);
  expect(await runGraph(action, args)).toMatchObject({ status: "failed", requests: [], error: { message } });
  await expect(client.propose({ action, args })).rejects.toMatchObject({ code: "invalid_arguments", message });
});

test("an optional argument that is undefined is omitted, at any depth", async () => {
  const args = { note: undefined, stops: [{ city: "Oslo", unit: undefined }] };
  for (const request of [(await runGraph("ship", args)).request, await client.propose({ action: "ship", args })]) {
    expect(request.args).toStrictEqual({ stops: [{ city: "Oslo" }] });
  }
});

test("an edit with an undefined condition is refused, in process and through the client", async () => {
  const { request } = await runGraph("remove", { where: { customer_id: 1, status: "draft" } });
  const edit = { version: 1, args: { ...request.args, where: { customer_id: undefined, status: "draft" } } };
  const reviewer = createClient({ url: (await server.service.listen({ port: 0 })).url, key: "ana" });
  const expected = /args.where.customer_id is undefined/;
  await expect(server.service.edit(request.id, edit, { as: server.people.ana })).rejects.toThrow(expected);
  await expect(reviewer.requests.edit(request.id, edit)).rejects.toThrow(expected);
});
