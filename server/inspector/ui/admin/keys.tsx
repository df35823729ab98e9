import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import type { CreatedKey, KeyView } from "../../../common/schemas/accounts.js";
import { useApiMutation, useApiQuery } from "../api.js";
import { formatCount } from "../format.js";
import { Form, FormToggle, Input } from "../parts/form.js";
import { Alert, Card, ErrorAlert, QueryBoundary } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { Timestamp } from "../parts/time.js";
import { Picker, parseSelection } from "./picker.js";
import { parseRoles, Roles, RolesInput } from "./roles.js";

function KeyRow({ of: key }: { of: KeyView }) {
  const { id, name, roles, limits, createdAt, lastUsedAt, revokedAt, owner, ownerDisabled } = key;
  const revoke = useApiMutation(`/v1/keys/${encodeURIComponent(id)}/revoke`);
  const restrictions = [
    owner ? `Owned by ${owner}${ownerDisabled ? ", who is disabled" : ""}` : "No owner",
    limits?.actions && `only ${limits.actions.join(", ")}`,
    limits?.perMinute && `${formatCount(limits.perMinute, "call")} a minute`,
    limits?.maxPending && `${limits.maxPending} pending at most`,
  ];
  return (
    <li className="member">
      <div>
        <strong>
          <Text>{name}</Text>
        </strong>{" "}
        <code>{id}</code>
        <small>
          <Text>{restrictions.filter(Boolean).join(" · ")}</Text>
        </small>
        <small>
          Created <Timestamp at={createdAt} /> ·{" "}
          {lastUsedAt ? (
            <>
              last used <Timestamp at={lastUsedAt} />
            </>
          ) : (
            "never used"
          )}
        </small>
      </div>
      <Roles roles={roles} />
      {revokedAt ? (
        <span className="badge plain">Revoked</span>
      ) : (
        <FormToggle label="Revoke">
          {(close) => (
            <Form
              danger
              submit="Revoke permanently"
              mutation={revoke}
              onSubmit={() => revoke.mutate({})}
              onCancel={close}
            >
              <p>Every request with this key will be rejected.</p>
            </Form>
          )}
        </FormToggle>
      )}
    </li>
  );
}

function NewKeyForm({ onCreated, close }: { onCreated: (key: CreatedKey) => void; close: () => void }) {
  const create = useApiMutation<CreatedKey>("/v1/keys", (key) => {
    onCreated(key);
    close();
  });
  const openActions = useApiQuery<{ items: string[] }>("/v1/keys/actions");
  function submitForm(formValues: Record<string, string | undefined>) {
    const { name, perMinute, maxPending } = formValues;
    const selected = parseSelection(formValues.actions);
    const actions = selected.length ? selected : undefined;
    const limits = {
      actions,
      perMinute: perMinute && Number(perMinute),
      maxPending: maxPending && Number(maxPending),
    };
    create.mutate({
      name,
      roles: parseRoles(formValues),
      limits: actions || perMinute || maxPending ? limits : undefined,
    });
  }
  return (
    <Form submit="Create key" mutation={create} onSubmit={submitForm} onCancel={close}>
      <div className="thirds">
        <Input
          label="Name"
          name="name"
          hint="Its holder appears in the audit log under this name."
          required
          autoFocus
        />
        <Input label="Calls a minute" name="perMinute" type="number" min={1} placeholder="Default" />
        <Input label="Pending at most" name="maxPending" type="number" min={1} placeholder="Default" />
      </div>
      <RolesInput roles={["agent"]} />
      <QueryBoundary query={openActions}>
        {({ items }) =>
          items.length > 0 && (
            <Picker
              label="Only these actions"
              name="actions"
              options={items}
              hint="With none selected, it may propose any."
            />
          )
        }
      </QueryBoundary>
    </Form>
  );
}

function CopyButton({ text }: { text: string }) {
  const copy = useMutation({ mutationFn: async () => navigator.clipboard.writeText(text) });
  const error = copy.error && {
    message: "The browser denied clipboard access.",
    remedy: "Select the key and copy it.",
  };
  return (
    <div>
      <button type="button" onClick={() => copy.mutate()}>
        {copy.isSuccess ? "Copied" : "Copy key"}
      </button>
      <ErrorAlert error={error} />
    </div>
  );
}

export function Keys() {
  const keys = useApiQuery<{ items: KeyView[] }>("/v1/keys");
  const [createdKey, setCreatedKey] = useState<CreatedKey>();
  return (
    <Card title="API keys">
      <QueryBoundary query={keys}>
        {({ items }) => (
          <>
            {!items.length && <p className="muted">None yet. An agent or a script needs one to call the service.</p>}
            <ul>
              {items.map((key) => (
                <KeyRow key={key.id} of={key} />
              ))}
            </ul>
            {createdKey && (
              <Alert tone="good" alert>
                <p>
                  <strong>Copy this key now.</strong> It will not be shown again.
                </p>
                <code className="copy">{createdKey.secret}</code>
                <CopyButton key={createdKey.id} text={createdKey.secret} />
              </Alert>
            )}
            <div>
              <FormToggle label="New key">
                {(close) => <NewKeyForm onCreated={setCreatedKey} close={close} />}
              </FormToggle>
            </div>
          </>
        )}
      </QueryBoundary>
    </Card>
  );
}
