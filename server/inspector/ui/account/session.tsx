// Pages that replace the requested one until the session can be used.
import { UserRoundX } from "lucide-react";
import { MAX_PASSWORD_LENGTH, MIN_PASSWORD_LENGTH } from "../../../common/password-rules.js";
import { useApiMutation } from "../api.js";
import { Form, Input } from "../parts/form.js";
import { GuardedButton } from "../parts/guard.js";
import { EmptyState, Heading } from "../parts/layout.js";
import { Text } from "../parts/text.js";

export const UserConflict = ({ tabUserId, userId }: { tabUserId: string; userId: string }) => (
  <div role="alert">
    <EmptyState page icon={UserRoundX} title="Another user has signed in">
      <Text>{`This tab was opened as ${tabUserId}, but the browser is signed in as ${userId}. It cannot act as either.`}</Text>{" "}
      <GuardedButton className="link" onPress={() => location.reload()}>
        <Text>{`Continue as ${userId}`}</Text>
      </GuardedButton>
    </EmptyState>
  </div>
);

export const NewPasswordInput = ({ hint = "", autoFocus }: { hint?: string; autoFocus?: boolean }) => (
  <Input
    label="New password"
    name="password"
    type="password"
    autoComplete="new-password"
    required
    minLength={MIN_PASSWORD_LENGTH}
    autoFocus={autoFocus}
    hint={`${MIN_PASSWORD_LENGTH} to ${MAX_PASSWORD_LENGTH} characters. ${hint}`}
  />
);

export const PasswordFields = () => (
  <>
    <Input label="Current password" name="current" type="password" autoComplete="current-password" required autoFocus />
    <NewPasswordInput />
  </>
);

export function RequiredPasswordChange({ onChanged }: { onChanged: () => void }) {
  const change = useApiMutation("/auth/password", onChanged);
  return (
    <div className="card sign-in stack">
      <Heading>Choose your own password</Heading>
      <p className="muted">An admin set your current password, so you must change it before you continue.</p>
      <Form submit="Change password" mutation={change} onSubmit={change.mutate}>
        <PasswordFields />
      </Form>
    </div>
  );
}
