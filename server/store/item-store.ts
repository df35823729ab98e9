// LangGraph's long-term store, on the service's database.
import {
  BaseStore,
  type GetOperation,
  type Item,
  type ListNamespacesOperation,
  type Operation,
  type OperationResults,
  type PutOperation,
  type SearchOperation,
} from "@langchain/langgraph";
import { Problem } from "../../nodes/common/errors.js";
import { isPlainObject, MB } from "../../nodes/common/json.js";
import type { Queryable } from "./db.js";
import { createParameterList } from "./requests.js";

/** A Postgres index entry holds about 2,700 bytes. */
const MAX_PATH_BYTES = 1500;
const COMPARISONS = new Map(Object.entries({ $gt: ">", $gte: ">=", $lt: "<", $lte: "<=" }));
const COLUMNS = `namespace, key, value, created_at as "createdAt", updated_at as "updatedAt"`;

type ItemRow = Omit<Item, "value"> & { value: string };
type AddParameter = (value: unknown) => string;

const toItem = (row: ItemRow): Item => ({ ...row, value: JSON.parse(row.value) });
const isStorableText = (text: string) => text.isWellFormed() && !text.includes("\0");
const createInputError = (detail: string) =>
  new Problem("invalid_request", { status: 400, detail, remedy: "Correct the store operation." });

function assertValidPath(labels: string[]) {
  if (labels.every(isStorableText) && Buffer.byteLength(labels.join("........")) <= MAX_PATH_BYTES) return;
  throw createInputError(`A namespace and key must be valid text without NUL, of at most ${MAX_PATH_BYTES} bytes.`);
}

const pickFilterFields = (value: object) =>
  Object.fromEntries(
    Object.entries(value).filter(
      ([name, field]) =>
        isStorableText(name) && (typeof field === "string" ? isStorableText(field) : Object(field) !== field),
    ),
  );

function buildComparison(field: string, operator: string, operand: unknown, $: AddParameter) {
  const json = `${$(JSON.stringify(operand))}::jsonb`;
  if (operator === "$eq") return `${field} = ${json}`;
  if (operator === "$ne") return `${field} is distinct from ${json}`;
  if (operator === "$in" && Array.isArray(operand)) return `${json} @> ${field}`;
  if (operator === "$nin" && Array.isArray(operand)) return `not coalesce(${json} @> ${field}, false)`;
  const comparison = COMPARISONS.get(operator);
  if (comparison) return `jsonb_typeof(${field}) = jsonb_typeof(${json}) and ${field} ${comparison} ${json}`;
  throw createInputError(`The filter operator ${JSON.stringify(operator)} is unknown, or its operand is invalid.`);
}

/** The items of one user in one tenant. It has no vector index, so a search's `query` does not affect the order. */
export class ItemStore extends BaseStore {
  readonly #db: Queryable;

  /** `subject` is that of the writing thread. */
  constructor(
    db: Queryable,
    private readonly scope: { tenant: string; owner: string; subject?: string },
  ) {
    super();
    this.#db = db;
  }

  async batch<Operations extends Operation[]>(operations: Operations) {
    const results: unknown[] = [];
    for (const operation of operations) {
      if ("namespacePrefix" in operation) results.push(await this.#searchItems(operation));
      else if ("value" in operation) results.push(await this.#putItem(operation));
      else if ("key" in operation) results.push(await this.#getItem(operation));
      else results.push(await this.#listNamespaces(operation));
    }
    return results as OperationResults<Operations>;
  }

  #createQuery() {
    const { values, $ } = createParameterList();
    return { values, $, where: [`tenant = ${$(this.scope.tenant)}`, `owner = ${$(this.scope.owner)}`] };
  }

  async #getItem({ namespace, key }: GetOperation) {
    assertValidPath([...namespace, key]);
    const [row] = await this.#db.query<ItemRow>(
      `select ${COLUMNS} from {schema}.store_items where tenant = $1 and owner = $2 and namespace = $3 and key = $4`,
      [this.scope.tenant, this.scope.owner, namespace, key],
    );
    return row ? toItem(row) : null;
  }

  async #putItem({ namespace, key, value }: PutOperation) {
    assertValidPath([...namespace, key]);
    const { tenant, owner, subject } = this.scope;
    const primaryKey = [tenant, owner, namespace, key];
    if (value === null) {
      const sql = "delete from {schema}.store_items where tenant = $1 and owner = $2 and namespace = $3 and key = $4";
      return void (await this.#db.query(sql, primaryKey));
    }
    const json = JSON.stringify(value);
    if (Buffer.byteLength(json) > MB) throw createInputError("A store item must not be larger than 1 MB.");
    await this.#db.query(
      `insert into {schema}.store_items as old values ($1, $2, $3, $4, $5, $6, $7, {schema}.now(), {schema}.now())
       on conflict (tenant, owner, namespace, key) do update set value = $5, fields = $6, updated_at = {schema}.now(),
         subjects = array(select distinct unnest(old.subjects || excluded.subjects))`,
      [...primaryKey, json, JSON.stringify(pickFilterFields(value)), subject === undefined ? [] : [subject]],
    );
  }

  async #searchItems({ namespacePrefix, filter, limit = 10, offset = 0 }: SearchOperation) {
    assertValidPath(namespacePrefix);
    const { values, $, where } = this.#createQuery();
    if (namespacePrefix.length) where.push(`namespace[1:${namespacePrefix.length}] = ${$(namespacePrefix)}`);
    for (const [name, condition] of Object.entries(filter ?? {})) {
      for (const [operator, operand] of Object.entries(isPlainObject(condition) ? condition : { $eq: condition })) {
        where.push(buildComparison(`(fields->${$(name)}::text)`, operator, operand, $));
      }
    }
    const rows = await this.#db.query<ItemRow>(
      `select ${COLUMNS} from {schema}.store_items where ${where.join(" and ")}
       order by updated_at desc, namespace, key limit ${$(limit)} offset ${$(offset)}`,
      values,
    );
    return rows.map(toItem);
  }

  async #listNamespaces({ matchConditions = [], maxDepth, limit, offset }: ListNamespacesOperation) {
    const { values, $, where } = this.#createQuery();
    for (const { matchType, path } of matchConditions) {
      assertValidPath(path);
      where.push(`cardinality(namespace) >= ${path.length}`);
      const start = matchType === "prefix" ? "0" : `cardinality(namespace) - ${path.length}`;
      for (const [index, label] of path.entries()) {
        if (label !== "*") where.push(`namespace[${start} + ${index + 1}] = ${$(label)}`);
      }
    }
    const rows = await this.#db.query<{ path: string[] }>(
      `select distinct namespace[1:coalesce(${$(maxDepth ?? null)}::integer, cardinality(namespace))] as path
       from {schema}.store_items where ${where.join(" and ")} order by 1 limit ${$(limit)} offset ${$(offset)}`,
      values,
    );
    return rows.map(({ path }) => path);
  }
}

export async function deleteSubjectItems(db: Queryable, tenant: string, subject: string) {
  await db.query("delete from {schema}.store_items where tenant = $1 and $2 = any(subjects)", [tenant, subject]);
}
