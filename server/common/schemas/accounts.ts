// The API schemas of the built-in accounts and API keys.
import { z } from "zod";
import { Name, User } from "../../../nodes/domain/schemas.js";
import { MAX_PASSWORD_LENGTH, MIN_PASSWORD_LENGTH } from "../password-rules.js";
import { isoTime } from "./common.js";

export const TrimmedName = z.string().trim().pipe(Name);

/** Also used as the account id, so that the audit log is readable. */
export const Email = z.string().trim().toLowerCase().max(254).pipe(z.email("expected an email address, in ASCII"));

const EnteredPassword = z.string().max(MAX_PASSWORD_LENGTH, `use at most ${MAX_PASSWORD_LENGTH} characters`);
const Password = EnteredPassword.min(MIN_PASSWORD_LENGTH, `use at least ${MIN_PASSWORD_LENGTH} characters`);

const isBuiltInRole = (role: string) => /^(agent|requester|reviewer|auditor|admin)$/i.test(role);
const isRoleList = (role: string) => role.includes(",") || (/\s/.test(role) && role.split(/\s+/).every(isBuiltInRole));

/** Prevents "Agent" or "agent reviewer" from becoming a custom role, without the built-in restrictions. */
const Role = TrimmedName.overwrite((role) => (isBuiltInRole(role) ? role.toLowerCase() : role)).refine(
  (role) => !isRoleList(role),
  "contains several roles; list each separately",
);
const Roles = z
  .array(Role)
  .max(100)
  .overwrite((roles) => [...new Set(roles)]);

export const SignInMethods = z.object({
  password: z.boolean(),
  passwordLinks: z.literal(true).optional().describe("Invitations and password resets can be emailed"),
  providers: z.array(z.object({ id: z.string(), name: z.string() })),
});
export type SignInMethods = z.infer<typeof SignInMethods>;

export const SignInBody = z.strictObject({ email: Email, password: EnteredPassword });

export const PasswordResetBody = z.strictObject({ email: Email });

export const PasswordLinkBody = z.strictObject({ token: z.string().trim().max(200), password: Password });

export const ProviderBody = z.strictObject({
  /** The page of this service to redirect to. Default: the inbox. */
  callbackURL: z.string().max(2000).optional(),
});

export const PasswordBody = z
  .strictObject({ current: EnteredPassword, password: Password })
  // Passwords are hashed in NFKC.
  .refine(({ current, password }) => current.normalize("NFKC") !== password.normalize("NFKC"), {
    path: ["password"],
    error: "must differ from the current password",
  });

export const CurrentUser = User.omit({ grants: true, revocations: true })
  .extend({
    mustChangePassword: z.boolean().optional().describe("Until it is changed, other routes return 403"),
  })
  .meta({ id: "CurrentUser" });
export type CurrentUser = z.infer<typeof CurrentUser>;

export const AccountView = z
  .object({
    id: z.string(),
    email: z.string(),
    name: z.string(),
    roles: z.array(z.string()),
    tenant: z.string().describe("Empty if there is no tenant"),
    disabled: z.boolean(),
    hasPassword: z.boolean(),
    mustChangePassword: z.boolean().describe("Another user set the password"),
    version: z.int().describe("Incremented by each update"),
    createdAt: isoTime,
  })
  .meta({ id: "Account" });
export type AccountView = z.infer<typeof AccountView>;

export const NewAccountBody = z.strictObject({
  email: Email,
  name: TrimmedName.optional(),
  roles: Roles,
  password: Password.optional().describe("Omit for a user who signs in through an OIDC provider"),
});

export const AccountChangeBody = z.strictObject({
  version: z.int().optional().describe("The version that was read. 409 if the account has changed since"),
  name: TrimmedName.optional(),
  roles: Roles.optional(),
  disabled: z.boolean().optional(),
  password: Password.optional(),
});

const Limits = z.strictObject({
  actions: z.array(TrimmedName).max(1000).optional(),
  perMinute: z.int().positive().optional(),
  maxPending: z.int().positive().optional(),
});

export const KeyView = z
  .object({
    id: z.string(),
    name: z.string().describe("The user id that the key authenticates as"),
    roles: z.array(z.string()),
    tenant: z.string().describe("Empty if there is no tenant"),
    email: z.string().nullable(),
    owner: z.string().nullable().describe("The user id of the key's owner, or null if it has none"),
    ownerDisabled: z.boolean().describe("The key is rejected while this is true"),
    limits: Limits.nullable(),
    createdAt: isoTime,
    lastUsedAt: isoTime.nullable().describe("Accurate to one minute"),
    revokedAt: isoTime.nullable(),
  })
  .meta({ id: "Key" });
export type KeyView = z.infer<typeof KeyView>;

export const CreatedKey = KeyView.extend({ secret: z.string().describe("Returned only in this response") });
export type CreatedKey = z.infer<typeof CreatedKey>;

export const NewKeyBody = z.strictObject({
  name: TrimmedName.refine(
    (name) => !name.normalize("NFKC").includes("@"),
    "must not contain @, which is reserved for account ids",
  ),
  roles: Roles.min(1),
  email: Email.optional(),
  limits: Limits.optional(),
});
