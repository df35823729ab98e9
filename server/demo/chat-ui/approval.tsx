import type { SubmitEvent } from "react";

interface ActionRequest {
  name: string;
  args: { cents?: number; set?: { address?: string } };
  description: string;
  countersign: { requestId: string };
}

/** The value of the interrupt that stands for the pending requests. */
export interface Approval {
  actionRequests: ActionRequest[];
  reviewConfigs: { allowedDecisions: string[] }[];
}

export type Decision = { type: "approve" | "reject" } | { type: "edit"; editedAction: { name: string; args: object } };

interface Props {
  request: ActionRequest;
  allowedDecisions: string[];
  isDisabled: boolean;
  onDecide: (decision: Decision) => void;
}

export function ApprovalCard({ request, allowedDecisions, isDisabled, onDecide }: Props) {
  const { name, args, description, countersign } = request;
  const [title, ...details] = description.split("\n\n");
  const isRefund = args.cents !== undefined;
  const initialValue = isRefund ? (Number(args.cents) / 100).toFixed(2) : args.set?.address;

  function submitApproval(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const value = new FormData(event.currentTarget).get("value");
    if (value === initialValue) return onDecide({ type: "approve" });
    const change = isRefund ? { cents: Math.round(Number(value) * 100) } : { set: { address: value } };
    onDecide({ type: "edit", editedAction: { name, args: { ...args, ...change } } });
  }

  return (
    <form className="approval" aria-label={title} onSubmit={submitApproval}>
      <h2>{title}</h2>
      {details.length > 0 && <p>{details.join(" ")}</p>}
      {allowedDecisions.length ? (
        <>
          <label>
            {isRefund ? "Amount in dollars" : "New address"}
            <input
              name="value"
              defaultValue={initialValue}
              readOnly={!allowedDecisions.includes("edit")}
              required
              {...(isRefund && { type: "number", min: 0.01, step: 0.01 })}
            />
          </label>
          <p className="progress">
            <button type="submit" className="button" disabled={isDisabled}>
              Confirm
            </button>
            <button
              type="button"
              className="button secondary"
              disabled={isDisabled}
              onClick={() => onDecide({ type: "reject" })}
            >
              Reject
            </button>
          </p>
        </>
      ) : (
        <a href={`/requests/${countersign.requestId}`} target="_blank" rel="noopener">
          Review it in the inspector
        </a>
      )}
    </form>
  );
}
