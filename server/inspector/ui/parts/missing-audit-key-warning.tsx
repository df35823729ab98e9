import { useApiQuery } from "../api.js";
import { Alert } from "./layout.js";

export function MissingAuditKeyWarning() {
  const status = useApiQuery<{ keyed: boolean }>("/v1/audit/status", { staleTime: Infinity });
  return (
    status.data?.keyed === false && (
      <Alert tone="warn">
        <strong>The audit log is unkeyed.</strong> Verification detects damage, but anyone who can write to the database
        can rewrite the log and its seals undetected. An operator fixes this by setting a seal key.
      </Alert>
    )
  );
}
