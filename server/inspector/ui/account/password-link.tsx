// Requesting an emailed link, and setting a password with it.
import { useMutation } from "@tanstack/react-query";
import { PASSWORD_LINK_FRAGMENT } from "../../../common/password-rules.js";
import { post, resolveUrl } from "../api.js";
import { Form, Input } from "../parts/form.js";
import { Alert, Heading } from "../parts/layout.js";
import { NewPasswordInput } from "./session.js";

export function PasswordResetForm({ close }: { close: () => void }) {
  const reset = useMutation({ mutationFn: (formValues: object) => post("/auth/password-reset", formValues) });
  return reset.isSuccess ? (
    <Alert tone="good" alert>
      If that address has an account with a password, a link is on its way. It is valid for one hour.
    </Alert>
  ) : (
    <Form submit="Email me a link" mutation={reset} onSubmit={reset.mutate} onCancel={close}>
      <Input label="Your account’s address" name="email" inputMode="email" autoComplete="username" required autoFocus />
    </Form>
  );
}

export const getPasswordLinkToken = () =>
  location.hash.startsWith(PASSWORD_LINK_FRAGMENT) ? location.hash.slice(PASSWORD_LINK_FRAGMENT.length) : undefined;

export function PasswordLinkPage({ token }: { token: string }) {
  const save = useMutation({
    mutationFn: (formValues: object) => post("/auth/password-link", { ...formValues, token }),
  });
  return (
    <div className="card sign-in stack">
      <Heading>Choose your password</Heading>
      {save.isSuccess ? (
        <Alert tone="good" alert>
          Your password is set.
        </Alert>
      ) : (
        <Form submit="Set password" mutation={save} onSubmit={save.mutate}>
          <NewPasswordInput autoFocus />
        </Form>
      )}
      <a href={resolveUrl("/")}>Go to sign-in</a>
    </div>
  );
}
