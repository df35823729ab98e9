import { once } from "node:events";
import { createServer } from "node:http";
import { slack } from "countersign/server";
import { expect, onTestFinished, test } from "vitest";
import { SECRET } from "./mailer.js";
import { startHarness } from "./support.js";

/** Responds to the first post with `status`, and to later ones with 200. */
async function startReceiver(status: number, headers = {}) {
  const receiver = { url: "", postCount: 0 };
  const server = createServer((request, response) => {
    request.resume();
    response.writeHead(++receiver.postCount === 1 ? status : 200, headers).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  receiver.url = `http://127.0.0.1:${server.address().port}/`;
  return receiver;
}

test("Retry-After pauses its whole channel on every replica, and no other channel", async () => {
  const [limited, other] = [await startReceiver(429, { "retry-after": "3600" }), await startReceiver(200)];
  const notify = [slack({ url: limited.url }), slack({ url: other.url, name: "other" })];
  const first = await startHarness({ notify });
  const waitForAttempt = (harness, request) =>
    expect
      .poll(() => harness.listNotifications(request))
      .toEqual(
        expect.arrayContaining([
          expect.objectContaining({ channel: "slack", status: "queued", cause: expect.any(String) }),
          expect.objectContaining({ channel: "other", status: "sent" }),
        ]),
      );
  const requests = [await first.createRequest()];
  await waitForAttempt(first, requests[0]);
  await first.service.close();

  const second = await startHarness({ notify, stored: first.stored });
  requests.push(await second.createRequest());
  await waitForAttempt(second, requests[1]);
  expect([limited.postCount, other.postCount]).toEqual([1, 2]);
  await second.advanceTime(3_601_000);
  for (const request of requests) await second.waitForDelivery(request);
  expect(limited.postCount).toBe(3);
});

test("410 disables a webhook on every replica, until its URL changes", async () => {
  const receiver = await startReceiver(410);
  let stored;
  async function deliverFromNewReplica(url: string) {
    const harness = await startHarness({ webhooks: [{ name: "ledger", url, secret: SECRET }], stored });
    stored = harness.stored;
    const [{ status }] = await harness.waitForDelivery(await harness.createRequest());
    await harness.service.close();
    return [status, receiver.postCount];
  }
  expect(await deliverFromNewReplica(receiver.url)).toEqual(["failed", 1]);
  expect(await deliverFromNewReplica(receiver.url)).toEqual(["failed", 1]);
  expect(await deliverFromNewReplica(`${receiver.url}v2`)).toEqual(["sent", 2]);
});
