import { useEffect, useState } from "react";
import { getServiceTime } from "../api.js";
import { formatDuration } from "../format.js";

const fullFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const shortFormat = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export const Timestamp = ({ at, full }: { at: string; full?: boolean }) => (
  <time dateTime={at} title={fullFormat.format(new Date(at))}>
    {(full ? fullFormat : shortFormat).format(new Date(at))}
  </time>
);

const URGENT_MS = 15 * 60_000;

/** Display only: the service's clock determines whether a request has expired. */
export function TimeLeft({ until }: { until: string }) {
  const [now, setNow] = useState(getServiceTime);
  const remainingMs = Date.parse(until) - now;
  const isUrgent = remainingMs < URGENT_MS;
  useEffect(() => {
    const timer = setInterval(() => setNow(getServiceTime()), isUrgent ? 1000 : 20_000);
    return () => clearInterval(timer);
  }, [isUrgent]);
  return (
    <time dateTime={until} title={fullFormat.format(new Date(until))} className={isUrgent ? "left urgent" : "left"}>
      {remainingMs > 0 ? `${formatDuration(remainingMs)} left` : "Deadline passed"}
    </time>
  );
}
