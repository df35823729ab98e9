import { unescape as unescapeQuery } from "node:querystring";
import { z } from "zod";
import { createToolSettingSchema } from "../../graphs/tool-setting.js";
import { durationSchema } from "../../nodes/common/options.js";
import { type ActionOptions, actionOptions } from "../../nodes/execution/action.js";

const httpUrlSchema = z.url({ protocol: /^https?$/ });

/** The preview of an upstream tool is its definition, and MCP has no idempotency key. */
const RESERVED_OPTIONS = { version: true, preview: true, idempotent: true } as const;

const Upstream = z
  .strictObject({
    /** The executable of an MCP server that uses the stdio transport. */
    command: z.string().min(1).optional(),
    args: z.array(z.string()).optional(),
    /** The child process receives only these and a few defaults such as PATH. */
    env: z.record(z.string(), z.string()).optional(),
    cwd: z.string().optional(),
    /** Default: "ignore", as a program may print the arguments of its calls there. */
    stderr: z.enum(["ignore", "inherit"]).optional(),
    /** The URL of an MCP server that uses the HTTP transport. */
    url: httpUrlSchema.refine((url) => !/^\w+:\/\/[^/]*@/.test(url), "put credentials in `headers`").optional(),
    headers: z.record(z.string(), z.string()).optional(),
    /** The timeout for connecting, for listing tools and for each call. */
    timeout: durationSchema.prefault("30s"),
    /** Keyed by the upstream's tool name. A tool with no tier requires review. */
    tools: z
      .record(
        z.string(),
        createToolSettingSchema<Omit<ActionOptions, keyof typeof RESERVED_OPTIONS>>(
          actionOptions.omit(RESERVED_OPTIONS),
        ),
      )
      .default({}),
  })
  .refine(
    ({ command, args, env, cwd, stderr, url, headers }) =>
      url ? !(command || args || env || cwd || stderr) : command && !headers,
    "specify either { command, args, env, cwd, stderr } or { url, headers }",
  );
export type UpstreamOptions = z.output<typeof Upstream>;

const CREDENTIAL_NAME = /key|token|secret|pass|pwd|auth/i;
/** The minimum length of a value that nothing marks as a credential. */
const MIN_UNNAMED_SECRET_LENGTH = 8;

/** Lists the values that may be an upstream's credentials. Hosted servers often take one in the URL. */
export function listUpstreamSecrets({ url = "", headers, env, args = [] }: UpstreamOptions): string[] {
  const variables = [...Object.entries({ ...headers }), ...Object.entries({ ...env })];
  const words = variables.flatMap(([, value]) => value.split(/\s/));
  const urls = [url, ...args, ...words].flatMap((text) => URL.parse(text) ?? []);
  const parts = urls.flatMap(({ pathname, search, searchParams }) => [
    ...searchParams.values(),
    ...[...pathname.split("/"), ...(search.match(/(?<==)[^&]+/g) ?? [])],
  ]);
  const flags = args.flatMap((arg, index): [string, string][] => {
    const [, flag = args[index - 1] ?? "", value = arg] = /^(--?[\w-]+)=(.*)$/s.exec(arg) ?? [];
    return flag.startsWith("-") ? [[flag, value]] : [];
  });
  const flagged = flags.flatMap(([flag, value]) =>
    CREDENTIAL_NAME.test(flag) || /header/i.test(flag) ? value.split(/[\s:]/) : [],
  );
  // The last word omits a scheme such as `Bearer`.
  const named = [...variables, ...flags, ...urls.flatMap(({ searchParams }) => [...searchParams])].flatMap(
    ([name, value]) => (CREDENTIAL_NAME.test(name) ? value.trim().split(/\s/).slice(-1) : []),
  );
  const passwords = urls.flatMap(({ password }) => [password, unescapeQuery(password)]);
  const unnamed = [...words, ...parts, ...flagged].filter(({ length }) => length >= MIN_UNNAMED_SECRET_LENGTH);
  return [...unnamed, ...named, ...passwords];
}

export const remoteOptions = {
  /** For calls from remote agents. An API key's limits override `perMinute` and `maxPending`. */
  proposals: z
    .strictObject({
      perMinute: z.int().positive().optional(),
      maxPending: z.int().positive().optional(),
      /** The origins allowed in a proposal's `callback`. */
      callbackOrigins: z
        .array(
          httpUrlSchema
            .refine((url) => /^\w+:\/\/[^/?#@]+\/?$/.test(url), "must be an origin, with no path")
            .transform((url) => new URL(url).origin),
        )
        .default([]),
    })
    .prefault({}),
  mcp: z
    .strictObject({
      /** Their tools are offered behind the gate, each as `<upstream>__<tool>`. */
      upstreams: z
        .record(z.string(), Upstream)
        .refine(
          (upstreams) => Object.keys(upstreams).every((name) => /^[a-z\d]+([-_][a-z\d]+)*$/i.test(name)),
          "an upstream's name is letters and digits, with single - or _ between them",
        )
        .default({}),
      /** How long a call blocks before it returns a handle. */
      wait: durationSchema
        .refine((ms) => ms <= 50_000, "must be at most 50s, as clients time out at 60s")
        .prefault("25s"),
      /** Host names by which /mcp may be reached, besides loopback and that of `publicUrl`. */
      hosts: z
        .array(
          z
            .string()
            .trim()
            .toLowerCase()
            .regex(/^([\w.-]+|\[[\da-f:]+\])$/, "must be a host name, with no scheme or port"),
        )
        .default([]),
    })
    .prefault({}),
};
