import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import type { AccountView, SignInMethods } from "../../../common/schemas/accounts.js";
import { NewPasswordInput } from "../account/session.js";
import { post, queryClient, useApiQuery } from "../api.js";
import { Form, FormToggle, Input, Select } from "../parts/form.js";
import { Alert, Card, Heading, QueryBoundary } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import "../styles/admin.css";
import { Keys } from "./keys.js";
import { parseRoles, Roles, RolesInput } from "./roles.js";

/** Returns only the fields that differ from `account`, so that a save cannot revert another admin's change. */
function getChangedFields(account: AccountView, formValues: Record<string, string | undefined>) {
  const { name, password, access } = formValues;
  const roles = parseRoles(formValues);
  const disabled = access === "disabled";
  return {
    ...(name && name !== account.name && { name }),
    ...(roles.join() !== account.roles.join() && { roles }),
    ...(disabled !== account.disabled && { disabled }),
    ...(password && { password }),
  };
}

const getAccountRoute = ({ id }: AccountView) => `/v1/users/${encodeURIComponent(id)}`;

/** Returns a sentence that confirms what was saved. */
async function saveAccount(account: AccountView | undefined, formValues: Record<string, string | undefined>) {
  const { email, name, password, signIn } = formValues;
  const changes = account && getChangedFields(account, formValues);
  const saved = account
    ? await post<AccountView>(getAccountRoute(account), { version: account.version, ...changes })
    : await post<AccountView>("/v1/users", { email, name, password, roles: parseRoles(formValues) });
  if (signIn !== "link") return `${saved.email} was saved${password ? ", with the new password" : ""}.`;
  await post(`${getAccountRoute(saved)}/invitation`);
  return `${saved.email} was saved, and will get a link to choose a password.`;
}

/** An explicit choice, so that an empty password field never creates an account that cannot sign in. */
function SignInFields({ methods, isNew }: { methods: SignInMethods; isNew: boolean }) {
  const choices = Object.entries({
    unchanged: !isNew && "No change",
    link: methods.passwordLinks && "Email a link to choose a password",
    password: methods.password && "Set a temporary password",
    provider: isNew && methods.providers.length > 0 && "Through a provider only",
  }).filter(([, label]) => label);
  const [choice, setChoice] = useState(choices[0]?.[0]);
  return (
    <>
      <Select label="Sign-in" name="signIn" value={choice} onChange={({ target }) => setChoice(target.value)}>
        {choices.map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </Select>
      {choice === "password" && <NewPasswordInput hint="They must change it at sign-in." />}
    </>
  );
}

interface FormProps {
  methods: SignInMethods;
  setConfirmation: (text?: string) => void;
}

/** Edits `account`, or creates one if it is undefined. */
function AccountForm(props: FormProps & { account?: AccountView; close: () => void }) {
  const { close, setConfirmation } = props;
  useEffect(() => setConfirmation(undefined), [setConfirmation]);
  // The version that the fields were filled from. If the account has changed since, the service rejects the save.
  const [account] = useState(props.account);
  const save = useMutation({
    mutationFn: (formValues: Record<string, string | undefined>) => saveAccount(account, formValues),
    onSuccess(confirmation) {
      setConfirmation(confirmation);
      close();
    },
    onSettled: () => queryClient.invalidateQueries(),
  });
  const hasConflict = save.error?.code === "stale_account";
  return (
    <Form
      submit={account ? "Save" : "Add person"}
      mutation={hasConflict ? { isPending: false, error: null } : save}
      disabled={hasConflict}
      onSubmit={save.mutate}
      onCancel={close}
    >
      <div className="pair">
        {!account && <Input label="Email" name="email" inputMode="email" required autoFocus />}
        <Input label="Name" name="name" defaultValue={account?.name} autoFocus={Boolean(account)} />
        <SignInFields methods={props.methods} isNew={!account} />
        {account && (
          <Select label="Access" name="access" defaultValue={account.disabled ? "disabled" : "active"}>
            <option value="active">Active</option>
            <option value="disabled">Disabled</option>
          </Select>
        )}
      </div>
      <RolesInput roles={account?.roles ?? ["reviewer"]} />
      {hasConflict && (
        <Alert tone="warn" alert>
          <strong>This account changed after the page was loaded, so nothing was saved.</strong> Its current state is
          shown above. Go back, and make your change again.
        </Alert>
      )}
    </Form>
  );
}

const AccountRow = ({ account, ...formProps }: FormProps & { account: AccountView }) => (
  <li className="member">
    <div>
      <strong>
        <Text>{account.name}</Text>
      </strong>{" "}
      {account.disabled && <span className="badge bad">Disabled</span>}{" "}
      {account.mustChangePassword && <span className="badge warn">Must change password</span>}
      {account.email !== account.name && (
        <small>
          <Text>{account.email}</Text>
        </small>
      )}
    </div>
    <Roles roles={account.roles} />
    <FormToggle label="Change">{(close) => <AccountForm account={account} close={close} {...formProps} />}</FormToggle>
  </li>
);

export default function PeoplePage() {
  const users = useApiQuery<{ items: AccountView[] }>("/v1/users");
  const methods = useApiQuery<SignInMethods>("/v1/sign-in");
  const [confirmation, setConfirmation] = useState<string>();
  const data = users.data && methods.data && { ...users.data, formProps: { methods: methods.data, setConfirmation } };
  return (
    <QueryBoundary page query={{ data, error: users.error ?? methods.error }}>
      {({ items, formProps }) => (
        <div className="page narrow">
          <div>
            <Heading>People</Heading>
            <p className="muted">A change of role takes effect at once</p>
          </div>
          <Card title="Accounts">
            <ul>
              {items.map((account) => (
                <AccountRow key={account.id} account={account} {...formProps} />
              ))}
            </ul>
            {confirmation && (
              <div role="status">
                <Alert tone="good">
                  <Text>{confirmation}</Text>
                </Alert>
              </div>
            )}
            <div>
              <FormToggle label="Add a person">{(close) => <AccountForm close={close} {...formProps} />}</FormToggle>
            </div>
          </Card>
          <Keys />
        </div>
      )}
    </QueryBoundary>
  );
}
