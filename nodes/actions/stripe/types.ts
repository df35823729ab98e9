export interface StripeOptions {
  /** A client from the `stripe` package, or an API key. */
  stripe: string | { refunds: object; paymentIntents: object };
  /** The seller's name to show. Default: read from the Stripe account, which a restricted key may not allow. */
  seller?: string;
}

export interface StripeResult {
  id: string;
  status: string;
  amount: number;
  currency: string;
}

export interface StripePreview {
  seller: string;
  /** The customer's card or bank account. */
  account: string;
  /** False in test mode. */
  live: boolean;
}

export type Reference = string | { id: string } | null;

/** Returns the id of a field that Stripe may have expanded. */
export const getId = (reference: Reference | undefined) => (typeof reference === "string" ? reference : reference?.id);
