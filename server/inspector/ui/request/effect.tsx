import { useState } from "react";
import { formatMoney } from "../../../../nodes/common/money.js";
import type { ActionView } from "../../../common/schemas/inspector.js";
import type { RequestView } from "../../../common/schemas/requests.js";
import { resolveUrl } from "../api.js";
import { formatCount, formatNumber, getOwnProperty, isRecord, toNonEmptyString } from "../format.js";
import { Changes } from "../parts/changes.js";
import { Alert, Card } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { isHuge, Property, PropertyList, Value } from "../parts/value.js";
import { FileDiff } from "./file-diff.js";
import { getRequestRoute } from "./live.js";
import { Message } from "./message.js";
import { parseEffectView, type View } from "./view.js";

const RECORD_PAGE_SIZE = 25;

function Change({ view: { of, records, consequences = [] } }: { view: View<"change"> }) {
  const [visibleCount, setVisibleCount] = useState(RECORD_PAGE_SIZE);
  return (
    <>
      {records.slice(0, visibleCount).map(({ id, fields }, index) => (
        <div key={index}>
          <h3>
            <Text>{`${of} · ${id}`}</Text>
          </h3>
          <Changes changes={fields} />
        </div>
      ))}
      {records.length > visibleCount && (
        <button type="button" className="more" onClick={() => setVisibleCount(visibleCount * 4)}>
          Showing {formatNumber(visibleCount)} of {formatCount(records.length, "record")}. Show more
        </button>
      )}
      {consequences.length > 0 && (
        <Alert tone="warn">
          <strong>What follows from it</strong>
          <p>
            <Text>{consequences.join("\n")}</Text>
          </p>
        </Alert>
      )}
    </>
  );
}

function Receipt({ view: { items, total, currency, decimals, seller, account } }: { view: View<"purchase"> }) {
  const renderAmount = (amount: number) => <Text>{formatMoney(amount, currency, decimals)}</Text>;
  return (
    <>
      <table className="receipt">
        <tbody>
          {items.map(({ name, quantity, amount }, index) => (
            <tr key={index}>
              <th scope="row">
                {quantity !== undefined && <span className="muted">{quantity} × </span>}
                <Text>{name}</Text>
              </th>
              <td>{renderAmount(amount)}</td>
            </tr>
          ))}
        </tbody>
        <tfoot>
          <tr>
            <th scope="row">Total</th>
            <td>{renderAmount(total)}</td>
          </tr>
        </tfoot>
      </table>
      <PropertyList>
        <Property label="Seller">{seller}</Property>
        <Property label="Account">{account}</Property>
      </PropertyList>
    </>
  );
}

const Deletion = ({ view: { of, ids, related = [] } }: { view: View<"deletion"> }) => (
  <>
    <p className="tally">
      <strong>{formatNumber(ids.length)}</strong> to delete from <Text>{of}</Text>
    </p>
    <div className="json">
      <Text>{ids.join(ids.length > 12 ? ",  " : "\n")}</Text>
    </div>
    {related.length > 0 && (
      <Alert tone="bad">
        <strong>What goes with {ids.length === 1 ? "it" : "them"}</strong>
        <p>
          <Text>
            {related.map((other) => `${formatNumber(other.count)} in ${other.of}: ${other.effect}`).join("\n")}
          </Text>
        </p>
      </Alert>
    )}
  </>
);

const Http = ({ view: { method, url, headers, body } }: { view: View<"http"> }) => (
  <PropertyList>
    <Property label={method}>{url}</Property>
    <Property label="Headers">{headers && <Value of={headers} depth={1} />}</Property>
    <Property label="Body">{body}</Property>
  </PropertyList>
);

const KINDS = {
  message: "Message",
  change: "Change",
  purchase: "Receipt",
  deletion: "Deletion",
  http: "HTTP request",
  file: "File change",
};

/** Renders the action's `display`. It supplements the arguments, and never replaces them. */
export function Effect({ request }: { request: RequestView }) {
  const view = parseEffectView(request);
  const { facts, view: rawView, title, verb, ...otherFields } = request.display ?? {};
  const extraFields = {
    ...(isRecord(facts) ? facts : facts !== undefined && { facts }),
    ...otherFields,
    ...(!view && rawView !== undefined && { view: rawView }),
  };
  const hasExtraFields = Object.keys(extraFields).length > 0;
  if (!view && !hasExtraFields) return null;
  return (
    <Card title={view ? KINDS[view.kind] : "Summary"} className="effect">
      {view?.kind === "message" && (
        <Message view={view} htmlUrl={resolveUrl(getRequestRoute(request.id, `/html?version=${request.version}`))} />
      )}
      {view?.kind === "change" && <Change view={view} />}
      {view?.kind === "purchase" && <Receipt view={view} />}
      {view?.kind === "deletion" && <Deletion view={view} />}
      {view?.kind === "http" && <Http view={view} />}
      {view?.kind === "file" && <FileDiff view={view} />}
      {hasExtraFields && <Value of={extraFields} />}
    </Card>
  );
}

/** Up to this many arguments each get a row, however large they are. */
const MAX_ROWS = 40;

export function Arguments({ request, action }: { request: RequestView; action?: ActionView }) {
  const { args, input, hidden } = request;
  const names = Object.keys(args);
  const getHint = (name: string) => {
    const field = getOwnProperty(action?.schema.properties, name);
    const proposed = JSON.stringify(getOwnProperty(input ?? args, name));
    if (proposed === JSON.stringify(args[name]))
      return toNonEmptyString(getOwnProperty(field, "description") ?? getOwnProperty(field, "title"));
    return proposed === undefined ? "Filled in by the action" : "Adjusted by the action";
  };
  return (
    <Card title="Exact arguments" aside={<code>{request.action}</code>}>
      {request.erased && <Alert tone="plain">The content of this request was erased. Its audit log remains.</Alert>}
      {!names.length && !hidden.length && !request.erased && <p className="muted">The call has no arguments.</p>}
      {names.length > MAX_ROWS && isHuge(args) ? (
        <Value of={args} />
      ) : (
        <PropertyList>
          {names.map((name) => (
            <Property key={name} label={name} hint={getHint(name)}>
              <Value of={args[name]} depth={1} />
            </Property>
          ))}
        </PropertyList>
      )}
      {action?.description && (
        <details className="muted" open={!request.display && action.description.length < 300}>
          <summary>What this action does</summary>
          <Text>{action.description}</Text>
        </details>
      )}
      {hidden.length > 0 && (
        <Alert tone="plain">
          Hidden from all who may not decide: <Text>{hidden.join(", ")}</Text>, and with that the preview and the
          result.
        </Alert>
      )}
    </Card>
  );
}

/** The raw preview is collapsed if the action has a view. */
export function Preview({ request }: { request: RequestView }) {
  if (request.preview === undefined) return null;
  const facts = <Value of={request.preview} />;
  return (
    <Card title="Preview" aside={<small>Checked again just before it runs</small>}>
      {parseEffectView(request) ? (
        <details>
          <summary>The facts as they were read</summary>
          {facts}
        </details>
      ) : (
        facts
      )}
    </Card>
  );
}
