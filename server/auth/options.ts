import { z } from "zod";
import { durationSchema } from "../../nodes/common/options.js";
import { TrimmedName } from "../common/schemas/accounts.js";
import { PASSWORD_PROVIDER } from "../store/accounts.js";

const isHttpsOrLoopback = (url: string) =>
  /^https:|^http:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(\/|$)/i.test(url);

const Provider = z.strictObject({
  /** The last segment of the redirect URI, `<publicUrl>/auth/callback/<id>`. */
  id: z
    .string()
    .regex(/^[a-z][a-z0-9-]{0,39}$/, "use lower-case letters, digits and -")
    .refine((id) => id !== PASSWORD_PROVIDER, "this id is reserved"),
  /** The label of the sign-in button. */
  name: TrimmedName,
  issuer: z
    .url()
    .refine(isHttpsOrLoopback, "use https, unless it is on loopback")
    .transform((url) => url.replace(/\/+(\.well-known\/openid-configuration)?$/, "")),
  clientId: z.string().trim().min(1),
  clientSecret: z.string().trim().min(1),
  /** The email domains that this provider may authenticate. */
  domains: z.array(z.string().trim().toLowerCase().regex(z.regexes.domain, "expected a domain")).min(1).optional(),
  /** Accepts an address that has no `email_verified` claim. */
  trustEmail: z.boolean().default(false),
});
export type Provider = z.output<typeof Provider>;

/** The longest cookie lifetime that browsers allow. */
const MAX_SESSION_MS = 400 * 86_400_000;

export const SignInOptions = z
  .strictObject({
    password: z.boolean().default(true),
    /** OpenID Connect providers. */
    providers: z
      .array(Provider)
      .refine(
        (providers) => new Set(providers.map(({ id }) => id)).size === providers.length,
        "two providers have the same id",
      )
      .default([]),
    /** The lifetime of a session, from sign-in. */
    expiresIn: durationSchema.refine((ms) => ms <= MAX_SESSION_MS, "use at most 400 days").prefault("7d"),
  })
  .refine(
    ({ password, providers }) => password || providers.length > 0,
    "`providers` must not be empty when `password` is false",
  );
export type SignInOptions = z.output<typeof SignInOptions>;
