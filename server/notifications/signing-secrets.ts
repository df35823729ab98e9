import { z } from "zod";

const signingSecretSchema = z
  .string()
  .trim()
  .regex(
    /^(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/,
    "expected whsec_ and at least 24 random bytes in base64, such as whsec_$(openssl rand -base64 32)",
  );

/** One secret, or several during a rotation. */
export const signingSecretsSchema = z
  .custom<string | readonly string[]>()
  .transform((secrets) => [secrets].flat())
  .pipe(z.array(signingSecretSchema).min(1));
