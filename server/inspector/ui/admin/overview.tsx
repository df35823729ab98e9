import { ChartNoAxesColumn } from "lucide-react";
import { useSearchParams } from "wouter";
import type { DecisionStatistics, OverviewView } from "../../../common/schemas/inspector.js";
import { useApiQuery } from "../api.js";
import { capitalizeText, formatDuration, formatNumber } from "../format.js";
import { Select } from "../parts/form.js";
import { Card, EmptyState, Heading, QueryBoundary } from "../parts/layout.js";
import { MissingAuditKeyWarning } from "../parts/missing-audit-key-warning.js";
import { Text } from "../parts/text.js";
import "../styles/admin.css";

const DECISION_KINDS = ["approved", "edited", "denied", "expired"] as const;

const countDecided = (statistics: DecisionStatistics) =>
  DECISION_KINDS.reduce((sum, kind) => sum + statistics[kind], 0);
const formatPercent = (part: number, total: number) => (total ? `${Math.round((100 * part) / total)}%` : "–");
/** Rounds up, so that "90% within" holds. */
const formatLatency = (ms: number | null) =>
  ms === null ? "–" : ms < 1000 ? "under 1 s" : formatDuration(ms, Math.ceil);

const PERIOD_DAYS = ["1", "7", "30", "90", "365"];

interface Bar {
  label: string;
  /** Each segment's size, by CSS class. */
  parts: Record<string, number>;
  /** The text alternative of the bar. */
  text: string;
}

function Chart({ title, legend = {}, bars }: { title: string; legend?: Record<string, string>; bars: Bar[] }) {
  const getBarSize = ({ parts }: Bar) => Object.values(parts).reduce((sum, part) => sum + part, 0);
  const maxSize = Math.max(...bars.map(getBarSize)) || 1;
  const legendList = (
    <ul className="legend">
      {Object.entries(legend).map(([name, label]) => (
        <li key={name}>
          <span className={name} /> {label}
        </li>
      ))}
    </ul>
  );
  return (
    <Card title={title} aside={legendList}>
      {!bars.length && <p className="muted">None.</p>}
      <ul className="stack">
        {bars.map(({ label, parts, text }) => (
          <li key={label}>
            <p className="spread">
              <Text>{label}</Text> <small>{text}</small>
            </p>
            <div className="track">
              {Object.entries(parts).map(
                ([name, size]) =>
                  size > 0 && <span key={name} className={name} style={{ width: `${(100 * size) / maxSize}%` }} />,
              )}
            </div>
          </li>
        ))}
      </ul>
    </Card>
  );
}

/** Sorted by unchanged approvals, so the reviews that a policy could replace come first. */
const listRuleBars = (rules: OverviewView["rules"]) =>
  rules
    .toSorted((a, b) => b.approved - a.approved)
    .flatMap(({ rule, approved, edited, denied }): Bar[] => {
      const reviewCount = approved + edited + denied;
      if (!reviewCount) return [];
      // Rounded down, so that 100% means every review.
      const percent = Math.floor((100 * approved) / reviewCount);
      const parts = { approved: approved / reviewCount, edited: edited / reviewCount, denied: denied / reviewCount };
      const text = `${percent}% approved unchanged, ${formatNumber(approved)} of ${formatNumber(reviewCount)}`;
      return [{ label: rule ?? "Unnamed rules", parts, text }];
    });

const listPolicyBars = (actions: OverviewView["actions"]) =>
  actions
    .filter(({ allowedByPolicy, deniedByPolicy }) => allowedByPolicy + deniedByPolicy)
    .map(({ action, allowedByPolicy, deniedByPolicy }) => ({
      label: action,
      parts: { approved: allowedByPolicy, denied: deniedByPolicy },
      text: `${formatNumber(allowedByPolicy)} allowed · ${formatNumber(deniedByPolicy)} denied`,
    }));

function Charts({ total, actions, rules }: OverviewView) {
  const decidedCount = countDecided(total);
  const metrics = {
    "Waiting now": formatNumber(total.waiting),
    "Decided or expired": formatNumber(decidedCount),
    "Median time to decide": formatLatency(total.median),
    "Approved as proposed": formatPercent(total.approved, decidedCount),
    "Allowed by policy": formatNumber(total.allowedByPolicy),
    "Denied by policy": formatNumber(total.deniedByPolicy),
  };
  const waiting = actions
    .filter((statistics) => statistics.waiting)
    .sort((a, b) => b.waiting - a.waiting)
    .map(({ action, waiting }) => ({ label: action, parts: { median: waiting }, text: formatNumber(waiting) }));
  const times = actions.flatMap(({ action, median, p90 }) =>
    median === null || p90 === null
      ? []
      : {
          label: action,
          parts: { median, slow: p90 - median },
          text: `${formatLatency(median)} · 90% within ${formatLatency(Math.max(p90, 1000))}`,
        },
  );
  const rates = actions.filter(countDecided).map((statistics) => ({
    label: statistics.action,
    parts: Object.fromEntries(DECISION_KINDS.map((kind) => [kind, statistics[kind] / countDecided(statistics)])),
    text: `${DECISION_KINDS.map((kind) => `${formatPercent(statistics[kind], countDecided(statistics))} ${kind}`).join(" · ")}, of ${formatNumber(countDecided(statistics))}`,
  }));
  return (
    <>
      <dl className="headlines">
        {Object.entries(metrics).map(([label, value]) => (
          <div key={label} className="card">
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <div className="pair">
        <Chart title="Waiting requests" bars={waiting} />
        <Chart title="Time to decide" legend={{ median: "Median", slow: "90th percentile" }} bars={times} />
      </div>
      <Chart
        title="Decisions by action"
        legend={Object.fromEntries(DECISION_KINDS.map((kind) => [kind, capitalizeText(kind)]))}
        bars={rates}
      />
      <Chart
        title="Reviews by rule"
        legend={{ approved: "Approved unchanged", edited: "Edited", denied: "Denied" }}
        bars={listRuleBars(rules)}
      />
      <Chart
        title="Decided by policy"
        legend={{ approved: "Allowed", denied: "Denied" }}
        bars={listPolicyBars(actions)}
      />
    </>
  );
}

export default function OverviewPage() {
  const [params, setParams] = useSearchParams();
  const days = params.get("days") || "7";
  const overview = useApiQuery<OverviewView>(`/v1/overview?days=${encodeURIComponent(days)}`, {
    refetchInterval: 60_000,
  });
  return (
    <div className="page narrow">
      <div className="page-head">
        <div>
          <Heading>Overview</Heading>
          <p className="muted">Requests that you may see</p>
        </div>
        <Select label="Period" value={days} onChange={(event) => setParams({ days: event.target.value })}>
          {[...new Set([...PERIOD_DAYS, days])]
            .sort((a, b) => Number(a) - Number(b))
            .map((option) => (
              <option key={option} value={option}>
                {option === "1" ? "Last 24 hours" : `Last ${option} days`}
              </option>
            ))}
        </Select>
      </div>
      <MissingAuditKeyWarning />
      <QueryBoundary query={overview}>
        {(data) =>
          data.actions.length ? (
            <Charts {...data} />
          ) : (
            <EmptyState icon={ChartNoAxesColumn} title="Nothing to chart">
              No request is waiting, or was decided in this period.
            </EmptyState>
          )
        }
      </QueryBoundary>
    </div>
  );
}
