// The conditions that select the calls to which a rule applies.
import { z } from "zod";
import { normalizeDomain } from "../../common/email-address.js";
import { functionSchema } from "../../common/options.js";
import type { PolicyInput } from "../policy.js";
import { Name, Tier } from "../schemas.js";
import {
  countRows,
  currencyCode,
  listChangedFields,
  listRecipientDomains,
  parseQuantity,
  readAmount,
  sourceSchema,
} from "./facts.js";

/** Three-valued logic: `undefined` if the call lacks the value to compare. */
type MatchResult = boolean | undefined;
export type Condition = (call: PolicyInput) => MatchResult;

const matchAll = (results: MatchResult[]) =>
  results.includes(false) ? false : !results.includes(undefined) || undefined;
const matchAny = (results: MatchResult[]) =>
  results.includes(true) || (results.includes(undefined) ? undefined : false);

const createListSchema = <Item extends z.ZodType>(item: Item) =>
  z.preprocess(
    (input: z.input<Item> | readonly z.input<Item>[]) => (Array.isArray(input) ? input : [input]),
    z.array(item).min(1),
  );

/** A condition with none of its options would match every call. */
const requireAnyOption = (...options: string[]) =>
  z.refine<object>(
    (input) => options.some((option) => Object(input)[option] !== undefined),
    `needs ${options.join(" or ")}`,
  );

const limit = z.number().optional();
const bounds = z.strictObject({
  of: sourceSchema.optional(),
  over: limit,
  atLeast: limit,
  under: limit,
  atMost: limit,
});
const hasBoundCheck = requireAnyOption("over", "atLeast", "under", "atMost");

function isInRange(value: number | undefined, range: z.output<typeof bounds>): MatchResult {
  const { over = -Infinity, atLeast = -Infinity, under = Infinity, atMost = Infinity } = range;
  return value === undefined ? undefined : value > over && value >= atLeast && value < under && value <= atMost;
}

const amount = bounds
  .extend({ currency: currencyCode.optional() })
  .check(hasBoundCheck)
  .transform(
    (input): Condition =>
      (call) =>
        isInRange(readAmount(call, input.of, input.currency), input),
  );

const rows = bounds.check(hasBoundCheck).transform(
  (input): Condition =>
    (call) =>
      isInRange(parseQuantity((input.of ?? countRows)(call)), input),
);

const domain = z.string().transform((input, context) => {
  const [, wildcard = "", name = ""] = /^@?(\*\.)?(.*)$/s.exec(input.trim()) ?? [];
  const exact = normalizeDomain(name);
  if (!exact) context.addIssue(`${JSON.stringify(input)} is not a domain, such as example.com or *.example.com`);
  return wildcard + exact;
});
const domains = createListSchema(domain).optional();

const isListed = (name: string, list: string[]) =>
  list.some((entry) => (entry.startsWith("*") ? name.endsWith(entry.slice(1)) : name === entry));

const recipients = z
  .strictObject({ of: sourceSchema.optional(), only: domains, outside: domains, any: domains })
  .check(requireAnyOption("only", "outside", "any"))
  .transform(
    ({ of, only, outside, any: named }): Condition =>
      (call) => {
        const recipientDomains = listRecipientDomains(call, of);
        const testEach = (test: (name: string) => MatchResult) =>
          recipientDomains.map((name) => (name ? test(name) : undefined));
        // A rule that names example.com probably also means mail.example.com, so a subdomain is indeterminate.
        const isSubdomain = (name: string) => named?.some((entry) => name.endsWith(`.${entry}`));
        return matchAll([
          !only || matchAll(testEach((name) => isListed(name, only))),
          !outside || matchAny(testEach((name) => !isListed(name, outside))),
          !named || matchAny(testEach((name) => isListed(name, named) || (isSubdomain(name) ? undefined : false))),
        ]);
      },
  );

const names = createListSchema(Name).optional();
const foldCase = (name: string) => name.normalize("NFKC").trim().toLowerCase();

const changes = z
  .strictObject({ of: sourceSchema.optional(), any: names, only: names })
  .check(requireAnyOption("any", "only"))
  .transform(
    ({ of, any: named, only }): Condition =>
      (call) => {
        const fields = listChangedFields(call, of);
        // `Email` may be the same field as `email`, so a case-insensitive match is indeterminate.
        const isOneOf = (list: string[]) =>
          fields?.map(
            (name) => list.includes(name) || (list.map(foldCase).includes(foldCase(name)) ? undefined : false),
          );
        return matchAll([
          !named || matchAny(isOneOf(named) ?? [undefined]),
          !only || matchAll(isOneOf(only) ?? [undefined]),
        ]);
      },
  );

const requester = z
  .strictObject({ id: names, role: names, tenant: names })
  .check(requireAnyOption("id", "role", "tenant"))
  .transform(
    ({ id, role, tenant }): Condition =>
      ({ requester: user }) =>
        (!id || id.includes(user.id)) &&
        (!role || user.roles.some((userRole) => role.includes(userRole))) &&
        (!tenant || tenant.includes(user.tenant ?? "")),
  );

const when = functionSchema<(call: PolicyInput) => unknown>().transform(
  (test): Condition =>
    (call) => {
      const result = test(call);
      // A promise is truthy, and so would match every call.
      if (result instanceof Promise)
        throw new TypeError("`when` must not be async: do lookups in the rule's ruling function");
      return Boolean(result);
    },
);

/** Listed in evaluation order. */
export const conditions = z.strictObject({
  action: createListSchema(Name)
    .transform(
      (list): Condition =>
        (call) =>
          list.includes(call.action),
    )
    .exactOptional(),
  tier: createListSchema(Tier)
    .transform(
      (list): Condition =>
        (call) =>
          list.includes(call.tier),
    )
    .exactOptional(),
  requester: requester.exactOptional(),
  amount: amount.exactOptional(),
  rows: rows.exactOptional(),
  changes: changes.exactOptional(),
  recipients: recipients.exactOptional(),
  when: when.exactOptional(),
});

/** The conditions of a rule, all of which must hold. */
export type Match = z.input<typeof conditions>;
