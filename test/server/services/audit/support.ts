import { expect } from "vitest";
import { SealKey } from "../../../../server/services/audit/key.js";
import { createNextSeal } from "../../../../server/services/audit/seal.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../../support/service.js";

export const auditKey = "a key for tests, of at least 32 characters";
export const key = new SealKey(auditKey);

/** Starts a service with one gated refund, and a method that seals immediately. */
export async function startDesk({ action = {}, graphs = {}, ...options } = {}) {
  const refund = createRecordingAction(action);
  const desk = await startService({ graphs: { desk: createSingleCallGraph(refund), ...graphs }, auditKey, ...options });
  const parts = desk.service.parts;
  return {
    ...desk,
    ...{ refund, parts, db: parts.db },
    async seal(by = key) {
      while ((await createNextSeal(parts.db, by)).hasMore);
    },
    /** Proposes and approves one call, and waits for its thread to finish. */
    async cycle(args = {}, start = {}) {
      const { id, request } = await desk.run("desk", { args: { cents: 5, ...args } }, start);
      await desk.approve(request, "ana", { note: "Looks right" });
      await desk.service.wait(id);
      return request;
    },
  };
}

/** Reads the feed to its end. */
export async function follow({ get }, { as = "audit", limit = 1000, cursor = "" } = {}) {
  const items = [];
  for (let more = true; more;) {
    const { status, body } = await get(as, `/v1/audit/feed?limit=${limit}&cursor=${cursor}`);
    expect(status).toBe(200);
    items.push(...body.items);
    ({ cursor, more } = body);
  }
  return { items, cursor };
}
