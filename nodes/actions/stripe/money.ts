import { z } from "zod";
import { InvalidArguments } from "../../common/errors.js";
import { formatMoney } from "../../common/money.js";

const NO_DECIMALS = "bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf".split(" ");
const THREE_DECIMALS = "bhd jod kwd omr tnd".split(" ");
/** These currencies have no minor unit, but Stripe counts them in hundredths. */
const WHOLE_HUNDREDS = ["isk", "ugx"];

/** Returns Stripe's number of decimals for `currency`, which can differ from ISO 4217. */
export const getStripeDecimals = (currency: string) =>
  NO_DECIMALS.includes(currency) ? 0 : THREE_DECIMALS.includes(currency) ? 3 : 2;

export const formatStripeAmount = (amount: number, currency: string) =>
  formatMoney(amount, currency, getStripeDecimals(currency));

export function checkAmount(amount: number, currency: string) {
  if (WHOLE_HUNDREDS.includes(currency) && amount % 100) {
    throw new InvalidArguments(
      `Stripe counts ${currency.toUpperCase()} in hundredths: 500 is 5. Give a multiple of 100`,
    );
  }
}

/** Stripe's minimum charge in each settlement currency. For any other, it depends on the exchange rate. */
const MIN_CHARGE: Record<string, number> = {
  ...{ usd: 50, aed: 200, aud: 50, brl: 50, cad: 50, chf: 50, czk: 1500, dkk: 250, eur: 50, gbp: 30, hkd: 400 },
  ...{ huf: 17_500, inr: 50, jpy: 50, mxn: 1000, myr: 200, nok: 300, nzd: 50, pln: 200, ron: 200, sek: 300 },
  ...{ sgd: 50, thb: 1000 },
};
/** The currencies in which Stripe accepts more than eight digits. */
const MAX_DIGITS: Record<string, number> = { idr: 12, cop: 10, inr: 9 };

/** A refund has no such limits: the amount that was paid bounds it. */
export function checkChargeLimits(amount: number, currency: string) {
  const [minimum, maximum] = [MIN_CHARGE[currency] ?? 1, 10 ** (MAX_DIGITS[currency] ?? 8) - 1];
  if (amount >= minimum && amount <= maximum) return;
  const [relation, limit] =
    amount < minimum ? ["below Stripe's minimum", minimum] : ["above Stripe's maximum", maximum];
  throw new InvalidArguments(
    `The total of ${formatStripeAmount(amount, currency)} is ${relation} of ${formatStripeAmount(limit, currency)}`,
  );
}

export const UNITS = "in Stripe's smallest unit: 1050 is 10.50 USD, but 1,050 JPY";
export const amountSchema = z.int().positive();

export const currencySchema = z
  .string()
  .trim()
  .toLowerCase()
  .refine((code) => Intl.supportedValuesOf("currency").includes(code.toUpperCase()), "expected a code such as usd");
