import { createClient } from "countersign/client";
import { expect, test } from "vitest";
import { BodyReservation } from "../../../server/http/body-memory.js";
import { createRecordingAction, startService } from "../../support/service.js";

test("the client sends a proposal again after 503 overloaded", async () => {
  const { service } = await startService({ actions: [createRecordingAction()] });
  using otherBody = new BodyReservation();
  otherBody.reserve(2 ** 40, 1);
  const statuses = [];
  async function fetch(url, options) {
    const response = await service.app.request(url, options);
    statuses.push(response.status);
    otherBody[Symbol.dispose]();
    return response;
  }
  const client = createClient({ url: "http://localhost", key: "bot", fetch });
  await client.propose({ action: "refund", args: { cents: 5, note: "x".repeat(100_000) } });
  expect(statuses).toEqual([503, 201]);
});
