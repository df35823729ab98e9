import * as Popover from "@radix-ui/react-popover";
import { Keyboard } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { User } from "../../../../nodes/domain/schemas.js";
import { HAS_BUILT_IN_IDENTITY, useApiMutation } from "../api.js";
import { Form, FormToggle } from "../parts/form.js";
import { GuardedButton } from "../parts/guard.js";
import { useShortcuts } from "../parts/keys.js";
import { Alert, ErrorAlert } from "../parts/layout.js";
import { Text } from "../parts/text.js";
import { PasswordFields } from "./session.js";

const Panel = ({ label, children }: { label: string; children: ReactNode }) => (
  <Popover.Content className="popover stack" aria-label={label} align="end" sideOffset={8} collisionPadding={12}>
    {children}
  </Popover.Content>
);

const SHORTCUTS = {
  "Next request": "J",
  "Previous request": "K",
  "Approve the request": "Ctrl Shift A",
  "Deny it": "D",
  "Edit it": "E",
  "Submit a form": "Ctrl Enter",
  "Close a form": "Esc",
  "Back to the inbox": "I",
  Search: "/",
  "Keyboard shortcuts": "?",
};

export function Shortcuts() {
  const [open, setOpen] = useState(false);
  useShortcuts("?", () => setOpen((isOpen) => !isOpen));
  return (
    <Popover.Root open={open} onOpenChange={setOpen}>
      <Popover.Trigger className="quiet square wide-only" aria-label="Keyboard shortcuts">
        <Keyboard />
      </Popover.Trigger>
      <Panel label="Keyboard shortcuts">
        <dl className="keys">
          {Object.entries(SHORTCUTS).map(([description, keys]) => (
            <div key={keys}>
              <dt>{description}</dt>
              <dd>
                <kbd>{keys}</kbd>
              </dd>
            </div>
          ))}
        </dl>
      </Panel>
    </Popover.Root>
  );
}

function PasswordForm({ close }: { close: () => void }) {
  const change = useApiMutation("/auth/password");
  if (change.isSuccess) {
    return (
      <Alert tone="good" alert>
        Your password was changed.
      </Alert>
    );
  }
  return (
    <Form submit="Change password" mutation={change} onSubmit={change.mutate} onCancel={close}>
      <PasswordFields />
    </Form>
  );
}

export function AccountMenu({ me }: { me: User }) {
  const signOut = useApiMutation("/auth/sign-out", () => location.reload());
  const name = me.name || me.id;
  return (
    <Popover.Root>
      <Popover.Trigger className="quiet account" aria-label={`Signed in as ${name}`}>
        <span className="avatar" data-initial={[...name][0]} />
        <span className="wide-only">{name}</span>
      </Popover.Trigger>
      <Panel label="Account">
        <p>
          <strong>
            <Text>{me.id}</Text>
          </strong>
          <small>
            <Text>{`Roles: ${me.roles.join(", ") || "none"}${me.tenant ? `, in ${me.tenant}` : ""}`}</Text>
          </small>
        </p>
        {HAS_BUILT_IN_IDENTITY && (
          <>
            <FormToggle label="Change password">{(close) => <PasswordForm close={close} />}</FormToggle>
            <GuardedButton onPress={() => signOut.mutate({})}>Sign out</GuardedButton>
            <ErrorAlert error={signOut.error} />
          </>
        )}
      </Panel>
    </Popover.Root>
  );
}
