import type { Category } from "../common/schemas/inspector.js";
import type { Queryable } from "./db.js";
import { DURATION_BUCKET } from "./request-index.js";
import { createParameterList, type VisibilityScope } from "./requests.js";

export interface RequestTotal {
  action: string;
  rules: string[];
  category: Category;
  /** The longest time to decide in its bucket, in milliseconds. Null unless a user decided. */
  duration: number | null;
  requestCount: number;
}

/** Counts pending requests, and those that were decided or expired in the last `days`. Sorted by duration. */
export function readRequestTotals(db: Queryable, scope: VisibilityScope, days: number): Promise<RequestTotal[]> {
  const { values, $ } = createParameterList();
  const visibility = scope.all ? "true" : `(requester = ${$(scope.user)} or audience && ${$(scope.audience)})`;
  const where = `tenant = ${$(scope.tenant)} and ${visibility}`;
  // The period's first day is partial, so its requests are counted individually.
  return db.query<RequestTotal>(
    `with period as materialized (
       select start, date_trunc('day', start, 'UTC') + interval '24 hours' as first_whole_day
       from (select {schema}.now() - ${$(days)} * interval '24 hours' as start) as _)
     select action, rules, category, max(duration) as duration, sum(request_count)::integer as "requestCount" from (
       select action, rules, category, duration, request_count from {schema}.request_totals
       where ${where} and day >= (select first_whole_day from period)
       union all
       select action, rules, category, duration, 1 from {schema}.request_index
       where ${where} and category is not null
         and counted_at > (select start from period) and counted_at < (select first_whole_day from period)
     ) as totals group by action, rules, category, ${DURATION_BUCKET} order by max(duration)`,
    values,
  );
}
