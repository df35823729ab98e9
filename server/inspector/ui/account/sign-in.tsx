import { useMutation } from "@tanstack/react-query";
import { LockKeyhole } from "lucide-react";
import type { SignInMethods } from "../../../common/schemas/accounts.js";
import { ApiError, get, HAS_BUILT_IN_IDENTITY, post, useApiQuery } from "../api.js";
import { getOwnProperty } from "../format.js";
import { Form, FormToggle, Input } from "../parts/form.js";
import { EmptyState, ErrorAlert, Heading, QueryBoundary } from "../parts/layout.js";
import { PasswordResetForm } from "./password-link.js";

const SIGN_IN_ERRORS = {
  signup_disabled: "There is no account for that address.",
  account_not_linked: "Your provider has not verified that address.",
};

/** The current URL, without the error parameters of a failed sign-in. */
function getCurrentUrl() {
  const url = new URL(location.href);
  for (const name of ["error", "error_description"]) url.searchParams.delete(name);
  return url.href;
}

async function signInWithPassword(formValues: object) {
  await post("/auth/sign-in", formValues);
  await get("/v1/me").catch((error: ApiError) => {
    if (error.status !== 401) throw error;
    throw new ApiError({
      detail: "The password is correct, but the browser does not send the session cookie to this address.",
      remedy: "Open the service at its publicUrl, including the path, and allow cookies.",
    });
  });
}

function SignInForm() {
  const methods = useApiQuery<SignInMethods>("/v1/sign-in");
  const password = useMutation({
    mutationFn: signInWithPassword,
    // The reload discards the previous user's cached data.
    onSuccess() {
      history.replaceState(null, "", getCurrentUrl());
      location.reload();
    },
  });
  const provider = useMutation({
    mutationFn: (id: string) => post<{ url: string }>(`/auth/sign-in/${id}`, { callbackURL: getCurrentUrl() }),
    onSuccess: ({ url }) => location.assign(url),
  });
  const code = new URLSearchParams(location.search).get("error");
  const message = String(getOwnProperty(SIGN_IN_ERRORS, code ?? "") ?? "Signing in failed.");
  return (
    <div className="card sign-in stack">
      <Heading>Sign in</Heading>
      <ErrorAlert error={provider.error ?? (code ? { message, remedy: "Ask an admin for help." } : null)} />
      <QueryBoundary query={methods}>
        {(available) => (
          <>
            {available.providers.map(({ id, name }) => (
              <button key={id} type="button" onClick={() => provider.mutate(id)}>
                Continue with {name}
              </button>
            ))}
            {available.password && (
              <Form submit="Sign in" mutation={password} onSubmit={password.mutate}>
                <Input label="Email" name="email" inputMode="email" autoComplete="username" required />
                <Input label="Password" name="password" type="password" autoComplete="current-password" required />
              </Form>
            )}
            {available.passwordLinks && (
              <FormToggle label="Forgot your password?">{(close) => <PasswordResetForm close={close} />}</FormToggle>
            )}
          </>
        )}
      </QueryBoundary>
      <small>An admin creates accounts, and can set a new password.</small>
    </div>
  );
}

/** Rendered in place of the requested page, so that signing in returns to it. */
export const SignIn = () =>
  HAS_BUILT_IN_IDENTITY ? (
    <SignInForm />
  ) : (
    <EmptyState page icon={LockKeyhole} title="You are not signed in">
      Sign in to your organisation’s site, then come back to this page.
    </EmptyState>
  );
