import { Problem } from "../../../nodes/common/errors.js";

export function assertAllowedCallback(allowedOrigins: string[], callbackUrl: string) {
  const { origin, username, password } = new URL(callbackUrl);
  const hasCredentials = username || password;
  if (allowedOrigins.includes(origin) && !hasCredentials) return;
  throw new Problem("callback_refused", {
    status: 400,
    detail: hasCredentials ? "`callback` must not contain credentials." : `Callback origin ${origin} is not allowed.`,
    remedy: "Use an origin that is listed in the service's option proposals.callbackOrigins.",
  });
}
