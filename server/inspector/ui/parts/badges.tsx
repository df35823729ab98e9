import {
  Ban,
  CalendarX,
  Check,
  CircleCheck,
  CircleHelp,
  CircleSlash,
  CircleX,
  Contrast,
  CreditCard,
  Eye,
  FilePen,
  Hourglass,
  LoaderCircle,
  type LucideIcon,
  PenLine,
  Send,
  Trash2,
  Unplug,
} from "lucide-react";
import type { Outcome, Status, ThreadStatus, Tier } from "../../../../nodes/domain/schemas.js";

export type Tone = "plain" | "info" | "good" | "warn" | "bad" | "doubt";

/** Each has its own label and icon, so that none depends on colour. */
export const STATUS_STYLES: Record<Status | Outcome | ThreadStatus, [string, Tone, LucideIcon]> = {
  pending: ["Pending", "warn", Hourglass],
  approved: ["Approved", "info", Check],
  denied: ["Denied", "bad", Ban],
  expired: ["Expired", "plain", CalendarX],
  cancelled: ["Cancelled", "plain", CircleSlash],
  executing: ["Executing", "info", LoaderCircle],
  succeeded: ["Succeeded", "good", CircleCheck],
  partial: ["Partly done", "warn", Contrast],
  failed: ["Failed", "bad", CircleX],
  unknown: ["Unknown", "doubt", CircleHelp],
  running: ["Running", "info", LoaderCircle],
  waiting: ["Waiting", "warn", Hourglass],
  done: ["Done", "good", CircleCheck],
  stranded: ["Stranded", "doubt", Unplug],
};

export function StatusBadge({ of }: { of: keyof typeof STATUS_STYLES }) {
  const [label, tone, Icon] = STATUS_STYLES[of];
  return (
    <span className={`badge ${tone}`}>
      <Icon /> {label}
    </span>
  );
}

export const TIER_STYLES: Record<Tier, [Tone, LucideIcon]> = {
  read: ["plain", Eye],
  draft: ["plain", FilePen],
  send: ["info", Send],
  modify: ["doubt", PenLine],
  purchase: ["good", CreditCard],
  delete: ["bad", Trash2],
};

export function TierIcon({ tier }: { tier: Tier }) {
  const [tone, Icon] = TIER_STYLES[tier];
  return (
    <span className={`tile ${tone}`}>
      <Icon />
    </span>
  );
}

export const TierName = ({ tier }: { tier: Tier }) => <span className={`tier ${TIER_STYLES[tier][0]}`}>{tier}</span>;
