import { ListFilter, SearchX, Workflow } from "lucide-react";
import { useRef, useState } from "react";
import { Link, useSearchParams } from "wouter";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { toLocalTime, useDebouncedParams, useParamBinding } from "../inbox/filters.js";
import { LoadMoreButton, usePagedList } from "../inbox/list.js";
import { useRowKeys } from "../inbox/page.js";
import { STATUS_STYLES } from "../parts/badges.js";
import { Input, Select } from "../parts/form.js";
import { useShortcuts } from "../parts/keys.js";
import { EmptyState, Heading, QueryBoundary } from "../parts/layout.js";
import "../styles/thread.css";
import { ThreadRows } from "./row.js";

const STATUSES = ["running", "waiting", "done", "failed", "cancelled", "stranded"] as const;
const TEXT_FILTERS = { graph: "Graph", subject: "Subject", starter: "Starter" };

/** `threads` supply the suggestions of the text filters. */
function ThreadFilters({ threads }: { threads: ThreadView[] }) {
  const [params] = useSearchParams();
  const [isOpen, setOpen] = useState([...params.keys()].some((name) => name !== "q"));
  const search = useRef<HTMLInputElement>(null);
  useShortcuts("/", () => search.current?.focus());
  const bindParam = useParamBinding();
  const names = Object.keys(TEXT_FILTERS) as (keyof typeof TEXT_FILTERS)[];
  return (
    <search className={isOpen ? "filters open" : "filters"}>
      <Input label="Search" type="search" placeholder="Any part of an id" ref={search} {...bindParam("q")} />
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <ListFilter /> Filters
      </button>
      <Select label="Status" {...bindParam("status")}>
        <option value="">Any</option>
        {STATUSES.map((status) => (
          <option key={status} value={status}>
            {STATUS_STYLES[status][0]}
          </option>
        ))}
      </Select>
      {names.map((name) => (
        <Input
          key={name}
          label={TEXT_FILTERS[name]}
          placeholder="Any"
          list={`${name}-values`}
          autoCapitalize="none"
          {...bindParam(name)}
        />
      ))}
      <Input label="From" type="date" {...bindParam("from")} />
      <Input label="To" type="date" {...bindParam("to")} />
      {names.map((name) => (
        <datalist key={name} id={`${name}-values`}>
          {[...new Set(threads.flatMap((thread) => thread[name] ?? []))].map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      ))}
    </search>
  );
}

export default function ThreadListPage() {
  const getParam = useDebouncedParams();
  const query = {
    ...Object.fromEntries(["q", "status", ...Object.keys(TEXT_FILTERS)].map((name) => [name, getParam(name)])),
    from: toLocalTime(getParam("from"), 0),
    to: toLocalTime(getParam("to"), 1),
  };
  const list = usePagedList<ThreadView>("/v1/threads", query, 5000);
  useRowKeys();
  return (
    <div className="page narrow thread-list">
      <div className="page-head">
        <div>
          <Heading>Threads</Heading>
          <p className="muted">Every thread that you may see, newest first</p>
        </div>
      </div>
      <ThreadFilters threads={list.data ?? []} />
      <QueryBoundary query={list}>
        {(threads) =>
          threads.length ? (
            <ThreadRows threads={threads} />
          ) : list.hasNextPage ? (
            <p className="muted">You may see none of the newest matching threads.</p>
          ) : Object.values(query).some(Boolean) ? (
            <EmptyState icon={SearchX} title="No thread matches">
              Filters other than the search match whole values. <Link href="/threads">Clear the filters</Link>
            </EmptyState>
          ) : (
            <EmptyState icon={Workflow} title="No threads yet">
              A thread appears here when an agent starts a graph or proposes a call.
            </EmptyState>
          )
        }
      </QueryBoundary>
      <LoadMoreButton of={list} itemLabel="threads" />
    </div>
  );
}
