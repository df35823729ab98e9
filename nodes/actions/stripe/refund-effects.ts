// What a refund does besides paying the customer: Connect transfers and fees, and Radar's block lists.
import { InvalidArguments } from "../../common/errors.js";
import { formatStripeAmount } from "./money.js";
import { getId, type Reference } from "./types.js";

/** The Connect fields of a charge. `stripe` is an optional peer, so its own type cannot be exported from here. */
interface ConnectCharge {
  id: string;
  transfer?: Reference;
  transfer_data?: { destination: Reference } | null;
  transfer_group?: string | null;
  source_transfer?: Reference;
  application_fee?: Reference;
  application_fee_amount?: number | null;
}

interface RefundChoices {
  reason?: string;
  reverseTransfer?: boolean;
  refundApplicationFee?: boolean;
}

/**
 * Part of the preview, and so compared before execution: a request that was approved without one of these is
 * reviewed again. Each is absent where it does not apply.
 */
export interface RefundSideEffects {
  /** The connected account that received a destination charge. */
  destination?: string;
  applicationFee?: number;
  /** The group of a charge whose transfers were made separately. */
  transferGroup?: string;
  /** The transfer by which the platform sent this payment to the connected account. */
  sourceTransfer?: string;
  blocksCustomer?: true;
}

export function readSideEffects({ reason }: RefundChoices, charge: ConnectCharge): RefundSideEffects {
  const destination = getId(charge.transfer_data?.destination) ?? getId(charge.transfer);
  return {
    destination,
    applicationFee: charge.application_fee_amount || undefined,
    transferGroup: (!destination && charge.transfer_group) || undefined,
    sourceTransfer: getId(charge.source_transfer),
    blocksCustomer: reason === "fraudulent" || undefined,
  };
}

/** Makes each Connect option that applies to `charge` explicit, with Stripe's default. */
export function resolveConnectOptions(choices: RefundChoices, charge: ConnectCharge): Omit<RefundChoices, "reason"> {
  const { destination, applicationFee } = readSideEffects(choices, charge);
  const { reverseTransfer = false, refundApplicationFee = false } = choices;
  if (reverseTransfer && !destination) throw new InvalidArguments(`reverseTransfer: ${charge.id} has no transfer`);
  if (refundApplicationFee && !applicationFee) {
    throw new InvalidArguments(`refundApplicationFee: ${charge.id} has no application fee`);
  }
  if (refundApplicationFee && destination && !reverseTransfer) {
    throw new InvalidArguments("On a destination charge, refundApplicationFee requires reverseTransfer");
  }
  return { ...(destination && { reverseTransfer }), ...(applicationFee && { refundApplicationFee }) };
}

/** Returns the reviewer's description of each side effect, by label. */
export function describeSideEffects(choices: RefundChoices, effects: RefundSideEffects, currency: string) {
  const { destination, applicationFee, transferGroup, sourceTransfer, blocksCustomer } = effects;
  const facts: Record<string, string> = {};
  if (destination) {
    facts.Transfer = choices.reverseTransfer
      ? `Reversed in proportion to the refund: the connected account ${destination} pays`
      : `Not reversed: the connected account ${destination} keeps its funds, and the platform pays for the refund`;
  }
  if (transferGroup) facts.Transfer = `No transfer in the group ${transferGroup} is reversed: the platform pays`;
  if (sourceTransfer)
    facts.Transfer = `The refund goes to the platform that sent ${sourceTransfer}, not to the customer`;
  if (applicationFee) {
    const fee = formatStripeAmount(applicationFee, currency);
    facts["Application fee"] = choices.refundApplicationFee
      ? `Refunded to the connected account, in proportion to the refund, out of ${fee}`
      : `Not refunded: the platform keeps ${fee}`;
  }
  if (blocksCustomer) {
    facts["Reported as fraud"] = "Stripe adds the card and email to your block lists, and blocks their future payments";
  }
  return facts;
}
