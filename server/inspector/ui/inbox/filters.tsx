import { ListFilter } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { useSearchParams } from "wouter";
import { capitalizeText } from "../format.js";
import { STATUS_STYLES, TIER_STYLES } from "../parts/badges.js";
import { Input, Select } from "../parts/form.js";
import { useShortcuts } from "../parts/keys.js";

const STATUSES = ["pending", "approved", "denied", "expired", "cancelled"] as const;
const OUTCOMES = ["executing", "succeeded", "partial", "failed", "unknown"] as const;

/** Converts a date to the start of that day, plus `offsetDays`, in the browser's time zone. Other text is unchanged. */
export function toLocalTime(text: string | undefined, offsetDays: number) {
  const date = new Date(`${text}T00:00`);
  if (Number.isNaN(date.setDate(date.getDate() + offsetDays))) return text;
  return date.toISOString();
}

/** Returns a getter of URL parameters. It is debounced, so that typing does not send a request for each key. */
export function useDebouncedParams() {
  const queryString = String(useSearchParams()[0]);
  const [debounced, setDebounced] = useState(queryString);
  useEffect(() => {
    const timer = setTimeout(setDebounced, 200, queryString);
    return () => clearTimeout(timer);
  }, [queryString]);
  const params = new URLSearchParams(debounced);
  return (name: string) => params.get(name)?.trim() || undefined;
}

/** The URL's filters as an API query. The status filter also offers outcomes. */
export function useFilters() {
  const getParam = useDebouncedParams();
  const status = getParam("status") ?? getParam("outcome");
  const statusFilter = OUTCOMES.some((outcome) => outcome === status) ? { outcome: status } : status && { status };
  const query = {
    q: getParam("q"),
    action: getParam("action"),
    tier: getParam("tier"),
    subject: getParam("subject"),
    decidedBy: getParam("decidedBy"),
    requester: getParam("requester"),
    from: toLocalTime(getParam("from"), 0),
    to: toLocalTime(getParam("to"), 1),
    ...statusFilter,
  };
  return { query, status, filtered: Object.values(query).some(Boolean) };
}

/** Returns a function that binds a form control to a URL parameter. `alias` is read too, and replaced by `name`. */
export function useParamBinding() {
  const [params, setParams] = useSearchParams();
  return (name: string, alias = name) => ({
    value: params.get(name) ?? params.get(alias) ?? "",
    onChange({ target: { value } }: { target: { value: string } }) {
      const next = new URLSearchParams(params);
      if (alias !== name) next.delete(alias);
      if (value) next.set(name, value);
      else next.delete(name);
      setParams(next, { replace: true });
    },
  });
}

/** `defaultLabel` labels the empty option of the status filter. `children` are additional fields. */
export function Filters(props: { defaultLabel: string; actions: string[]; children?: ReactNode }) {
  const { defaultLabel, actions, children } = props;
  const [params] = useSearchParams();
  const [open, setOpen] = useState([...params.keys()].some((name) => name !== "q"));
  const search = useRef<HTMLInputElement>(null);
  useShortcuts("/", () => search.current?.focus());
  const bindParam = useParamBinding();
  return (
    <search className={open ? "filters open" : "filters"}>
      <Input
        label="Search"
        type="search"
        placeholder="Recipient, order, title or id"
        ref={search}
        {...bindParam("q")}
      />
      <button type="button" aria-expanded={open} onClick={() => setOpen(!open)}>
        <ListFilter /> Filters
      </button>
      <Select label="Status" {...bindParam("status", "outcome")}>
        <option value="">{defaultLabel}</option>
        {[...STATUSES, ...OUTCOMES].map((status) => (
          <option key={status} value={status}>
            {STATUS_STYLES[status][0]}
          </option>
        ))}
      </Select>
      <Select label="Tier" {...bindParam("tier")}>
        <option value="">Any</option>
        {Object.keys(TIER_STYLES).map((tier) => (
          <option key={tier} value={tier}>
            {capitalizeText(tier)}
          </option>
        ))}
      </Select>
      <Input label="Action" placeholder="Any" list="actions" autoCapitalize="none" {...bindParam("action")} />
      <Input label="Subject" placeholder="Any" autoCapitalize="none" {...bindParam("subject")} />
      {children}
      <datalist id="actions">
        {[...new Set(actions)].map((action) => (
          <option key={action} value={action} />
        ))}
      </datalist>
    </search>
  );
}
