import { Download, History } from "lucide-react";
import { appendQuery, resolveUrl } from "../api.js";
import { Filters, useFilters, useParamBinding } from "../inbox/filters.js";
import { LoadMoreButton, Rows, usePagedList } from "../inbox/list.js";
import { NoMatch, useRowKeys } from "../inbox/page.js";
import { Input } from "../parts/form.js";
import { EmptyState, QueryBoundary } from "../parts/layout.js";
import { HistoryHeader } from "./header.js";

export default function HistoryPage() {
  const { query, filtered } = useFilters();
  const list = usePagedList("/v1/inbox", query, 10_000);
  const bindParam = useParamBinding();
  useRowKeys();
  return (
    <div className="page narrow history">
      <HistoryHeader description="Every request that you may see">
        {Boolean(list.data?.length) && (
          <a className="button" href={resolveUrl(appendQuery("/v1/requests.csv", query))} download>
            <Download /> Export CSV
          </a>
        )}
      </HistoryHeader>
      <Filters defaultLabel="Any" actions={list.data?.map((row) => row.action) ?? []}>
        <Input label="Voter" placeholder="Any user id" autoCapitalize="none" {...bindParam("decidedBy")} />
        <Input label="Requester" placeholder="Any user id" autoCapitalize="none" {...bindParam("requester")} />
        <Input label="From" type="date" max="9999-12-30" {...bindParam("from")} />
        <Input label="To" type="date" max="9999-12-30" {...bindParam("to")} />
      </Filters>
      <small className="muted">
        Search covers ids, titles and the first 2 kB of each argument value, but no sensitive or erased value.
      </small>
      <QueryBoundary query={list}>
        {(rows) =>
          rows.length ? (
            <Rows rows={rows} />
          ) : filtered ? (
            <NoMatch />
          ) : (
            <EmptyState icon={History} title="No requests yet">
              Each call that reaches the gate will be listed here.
            </EmptyState>
          )
        }
      </QueryBoundary>
      <LoadMoreButton of={list} itemLabel="requests" />
    </div>
  );
}
