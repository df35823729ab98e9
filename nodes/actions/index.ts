export type { AttachmentFile, AttachmentLoader, PinnedAttachment } from "./attachments.js";
export type { CommonOptions } from "./common.js";
export { type EmailArgs, type SendEmailOptions, sendEmail } from "./email.js";
export { type HttpArgs, type HttpRequestOptions, httpRequest } from "./http.js";
export {
  type MailboxArgs,
  type ReadMailboxOptions,
  readMailbox,
  type SendFromMailboxOptions,
  sendFromMailbox,
} from "./mailbox.js";
export {
  type MailboxClient,
  type MailboxMessage,
  type MailboxSettings,
  mailboxClient,
  mailera,
  type Send,
  type SendStatus,
} from "./mailbox-client.js";
export type { RowsPool } from "./rows/connection.js";
export { type DeleteArgs, type DeletePreview, type DeleteRowsOptions, deleteRows } from "./rows/delete.js";
export { type UpdateArgs, type UpdatePreview, type UpdateRowsOptions, updateRows } from "./rows/update.js";
export { type ChargeArgs, type ChargePreview, type StripeChargeOptions, stripeCharge } from "./stripe/charge.js";
export { type RefundArgs, type RefundPreview, type StripeRefundOptions, stripeRefund } from "./stripe/refund.js";
