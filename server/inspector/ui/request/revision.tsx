import type { RequestView, VersionView } from "../../../common/schemas/requests.js";
import { formatRequirements } from "../format.js";
import { Changes, diffValues } from "../parts/changes.js";
import { Card, QueryBoundary } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { useVersions } from "./live.js";

export function describeVersionCause({ cause, editedBy }: VersionView): string {
  return {
    proposal: "It was proposed.",
    edit: `${editedBy} edited it.`,
    drift: "The facts behind it changed before it could run.",
    policy: "The policy now rules otherwise.",
    action: "The action itself was updated.",
  }[cause];
}

const pickApprovalTerms = ({ tier, actionVersion, preview, ruling }: VersionView) => ({
  preview,
  tier,
  "action version": actionVersion,
  needs: ruling.kind === "review" ? formatRequirements(ruling) : `${ruling.kind}, by the policy`,
});

/** How the current version differs from an earlier one. */
export function Revision({ request, since }: { request: RequestView; since: number }) {
  const versions = useVersions(request);
  return (
    <Card title={`Changes from version ${since} to ${request.version}`} className="revision">
      <p className="muted">
        <Text>{describeVersionCause(request)}</Text>
      </p>
      <QueryBoundary query={versions}>
        {({ items }) => {
          const old = items.find(({ version }) => version === since);
          if (!old) return null;
          const changes = [
            ...diffValues(old.args, request.args),
            ...diffValues(pickApprovalTerms(old), pickApprovalTerms(request)),
          ];
          return changes.length ? <Changes changes={changes} /> : <p>Nothing that you may see differs.</p>;
        }}
      </QueryBoundary>
    </Card>
  );
}
