import { expect, test, vi } from "vitest";
import { leaseNotifications } from "../../../server/store/outbox.js";
import { FROM, startHarness, startMailHarness } from "./support.js";

const createNotifier = (name: string, received: string[]) => ({ name, send: ({ data }) => received.push(data.id) });

test("replicas share the outbox, and send each notification once", async () => {
  const received = [];
  const first = await startHarness({ notify: [createNotifier("log", received)] });
  const second = await startHarness({ notify: [createNotifier("log", received)], stored: first.stored });
  const requests = await Promise.all(
    Array.from({ length: 60 }, (_, index) => [first, second][index % 2].createRequest()),
  );
  for (const request of requests) await first.waitForDelivery(request);
  expect(received.toSorted()).toEqual(requests.map(({ id }) => id).toSorted());
});

test("two replicas notify each approver once per request, despite an SMTP outage", async () => {
  const first = await startMailHarness();
  const second = await startHarness({ stored: first.stored, email: { smtp: first.inbox.url, from: FROM, gather: 1 } });
  first.inbox.fault = "drop-at-greeting";
  const requests = await Promise.all(
    Array.from({ length: 8 }, (_, index) => [first, second][index % 2].createRequest()),
  );
  const attempted = { status: "queued", cause: expect.any(String) };
  for (const request of requests)
    await expect.poll(() => first.listNotifications(request)).toMatchObject([attempted, attempted, attempted]);
  first.inbox.release();
  await first.advanceTime(3_600_000);
  for (const request of requests) await first.waitForDelivery(request);
  const countMessages = (userId) => requests.map((request) => first.listMessages(request, userId).length);
  for (const userId of ["ana", "ben", "rita"]) expect(countMessages(userId)).toEqual(Array(8).fill(1));
  expect(new Set(first.inbox.messages.flatMap(({ to }) => to)).size).toBe(3);
});

test("a notification survives the replica that leased it, and a replica without its channel ignores it", async () => {
  const [received, other] = [[], []];
  const failingNotifier = { name: "log", send: () => Promise.reject(new Error("Down")) };
  const first = await startHarness({ notify: [failingNotifier] });
  const request = await first.createRequest();
  await first.service.close();

  const withoutChannels = await startHarness({ stored: first.stored });
  const query = vi.spyOn(withoutChannels.parts.db, "query");
  await withoutChannels.createRequest();
  const withOtherChannel = await startHarness({ stored: first.stored, notify: [createNotifier("other", other)] });
  await withOtherChannel.advanceTime(60_000);
  await withOtherChannel.waitForDelivery(await withOtherChannel.createRequest());
  expect(query.mock.calls.filter(([sql]) => sql.includes("outbox"))).toEqual([]);
  expect(other).not.toContain(request.id);

  // Simulates a replica that is killed during a delivery.
  expect(await leaseNotifications(withOtherChannel.parts.db, "log", { lanes: 1, busy: [], ms: 60_000 })).toHaveLength(
    1,
  );
  const last = await startHarness({ stored: first.stored, notify: [createNotifier("log", received)] });
  expect(await last.listNotifications(request)).toMatchObject([{ status: "queued" }]);
  await last.advanceTime(60_000);
  await expect.poll(() => received).toEqual([request.id]);
});
