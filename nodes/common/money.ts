// The inspector imports this module, so it must not use Node's API.

/** Returns the ISO 4217 number of decimals of `currency`, or `undefined` if the code is unknown. */
export function getIsoDecimals(currency: string): number | undefined {
  if (!Intl.supportedValuesOf("currency").includes(currency.toUpperCase())) return undefined;
  return new Intl.NumberFormat("en", { style: "currency", currency }).resolvedOptions().maximumFractionDigits;
}

/** Formats `amount`, in the smallest unit of `currency`. One that cannot be converted exactly is shown unconverted. */
export function formatMoney(amount: number, currency: string, decimals = getIsoDecimals(currency)): string {
  if (decimals === undefined || decimals < 0 || decimals > 20 || !Number.isSafeInteger(amount)) {
    return `${amount} of the smallest unit of ${currency}`;
  }
  const exact = `${amount}e-${decimals}` as Intl.StringNumericLiteral;
  return `${new Intl.NumberFormat("en", { minimumFractionDigits: decimals }).format(exact)} ${currency.toUpperCase()}`;
}
