import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { useCurrentUser } from "../api.js";
import { Heading } from "../parts/layout.js";
import "../styles/history.css";

const TABS = { "/history": "Requests", "/history/access": "Accounts and keys" };

/** Only auditors and admins may read the changes to accounts and keys, so only they get the tabs. */
export function HistoryHeader({ description, children }: { description: string; children?: ReactNode }) {
  const [path] = useLocation();
  const mayAudit = useCurrentUser().data?.roles.some((role) => role === "auditor" || role === "admin");
  return (
    <>
      <div className="page-head">
        <div>
          <Heading>History</Heading>
          <p className="muted">{description}</p>
        </div>
        {children}
      </div>
      {mayAudit && (
        <nav className="history-tabs" aria-label="History">
          {Object.entries(TABS).map(([href, label]) => (
            <Link key={href} href={href} aria-current={href === path ? "page" : undefined}>
              {label}
            </Link>
          ))}
        </nav>
      )}
    </>
  );
}
