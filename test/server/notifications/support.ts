import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { advanceClock } from "../../../server/store/testing.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";
import { startInbox } from "../../support/smtp.js";

export const PUBLIC_URL = "https://example.com/tools/approvals";
export const FROM = "Approvals <approvals@example.com>";

/** A service with one gated call, `refund`, and helpers for its notifications. */
export async function startHarness({ action = {}, ...options }: Record<string, unknown> = {}) {
  const schema = z.looseObject({ cents: z.int(), account: z.string().optional() });
  const refund = createRecordingAction({ schema, ...(action as object) });
  const harness = await startService({
    graphs: { refunds: createSingleCallGraph(refund) },
    publicUrl: PUBLIC_URL,
    ...options,
  });
  const parts = harness.service.parts;
  const listNotifications = async (request, as = "admin") =>
    (await harness.get(as, `/v1/requests/${request.id}/notices`)).body.items;
  return {
    ...{ ...harness, refund, parts, listNotifications },
    createRequest: async (args: object = {}) => (await harness.run("refunds", { args: { cents: 5, ...args } })).request,
    async advanceTime(ms: number) {
      await advanceClock(parts.db, ms);
      await parts.clock.sync(parts.db);
    },
    /** Waits until none of the request's notifications is queued, and returns them. */
    async waitForDelivery(request) {
      await expect
        .poll(() => listNotifications(request))
        .not.toContainEqual(expect.objectContaining({ status: "queued" }));
      return listNotifications(request);
    },
  };
}

/** Like `startHarness`, with email sent to a real SMTP server and a 1 ms batching window. */
export async function startMailHarness({ email = {}, ...options }: Record<string, unknown> = {}) {
  const inbox = await startInbox();
  if (!options.keep) onTestFinished(inbox.close);
  const harness = await startHarness({
    email: { smtp: inbox.url, from: FROM, gather: 1, ...(email as object) },
    ...options,
  });
  /** Lists one recipient's messages about a request. */
  const listMessages = (request, userId = "ana") =>
    inbox.messages.filter(({ to, text }) => to[0] === `${userId}@example.com` && text?.includes(request.id));
  async function waitForMessage(request, count = 1, userId = "ana") {
    await expect.poll(() => listMessages(request, userId).length, { interval: 20 }).toBeGreaterThanOrEqual(count);
    return listMessages(request, userId)[count - 1];
  }
  return { ...harness, inbox, listMessages, waitForMessage };
}
