import { slack } from "countersign/server";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test } from "vitest";
import { type Reply, startHttp } from "../../support/providers/http.js";
import { SECRET } from "./mailer.js";
import { PUBLIC_URL, startHarness } from "./support.js";

const NEW_SECRET = `whsec_${Buffer.alloc(24, 2).toString("base64")}`;

/** Returns each of `replies` once, and then 200. */
async function startEndpoint(...replies: Reply[]) {
  const server = await startHttp(() => replies.shift() ?? {});
  onTestFinished(server.close);
  const verified = (secret = SECRET) =>
    server.requests.map(({ body, headers }) => new Webhook(secret).verify(body, headers));
  return { ...server, verified };
}

test("each event is signed with every secret, in order, without sensitive content, despite an unreachable endpoint", async () => {
  const [live, filtered, other] = await Promise.all([startEndpoint(), startEndpoint(), startEndpoint()]);
  const unreachable = await startHttp(() => "hang");
  const harness = await startHarness({
    action: { sensitive: ["account"], display: ({ account }) => ({ title: `Refund to ${account ?? "the card"}` }) },
    webhooks: [
      { url: unreachable.url, secret: SECRET },
      { url: `${live.url}/in?key=path-secret`, secret: [NEW_SECRET, ` ${SECRET}\n`] },
      { url: filtered.url, secret: SECRET, events: ["expired"] },
      { url: other.url, secret: SECRET, tenant: "elsewhere" },
    ],
  });
  onTestFinished(unreachable.close);
  const request = await harness.createRequest({ account: "DE89-3704" });
  const args = { cents: 6, account: "DE89-3704" };
  await harness.approve((await harness.post("ana", `/v1/requests/${request.id}/versions`, { version: 1, args })).body);
  await expect.poll(() => live.requests).toHaveLength(4);
  expect(live.verified(NEW_SECRET)).toEqual(live.verified(SECRET));
  expect(live.verified()).toMatchObject([
    { type: "request.proposed", data: { id: request.id, version: 1, digest: request.digest, status: "pending" } },
    {
      type: "request.revised",
      data: { version: 2, actor: "ana", url: `${PUBLIC_URL}/requests/${request.id}?version=2` },
    },
    { type: "request.approved", data: { status: "approved", outcome: null } },
    { type: "request.finished", data: { status: "approved", outcome: "succeeded" } },
  ]);
  expect(JSON.stringify(live.verified())).not.toContain("DE89");
  expect(JSON.stringify(await harness.listNotifications(request))).not.toContain("path-secret");
  expect(await harness.listNotifications(request, "ana")).toEqual([]);

  await harness.createRequest();
  await harness.advanceTime(25 * 3_600_000);
  await expect
    .poll(() => filtered.verified())
    .toMatchObject([{ type: "request.expired", data: { title: "Refund to the card" } }]);
  expect(other.requests).toEqual([]);
});

test("a failure is retried under the same id, respecting Retry-After and following no redirect", async () => {
  const redirectTarget = await startEndpoint();
  const endpoint = await startEndpoint(
    { status: 307, headers: { location: redirectTarget.url } },
    { status: 429, headers: { "retry-after": "3600" }, body: "slow\0down" },
  );
  const { createRequest, listNotifications, advanceTime, waitForDelivery } = await startHarness({
    webhooks: [{ url: endpoint.url, secret: SECRET }],
  });
  const request = await createRequest();
  await expect.poll(() => listNotifications(request)).toMatchObject([{ cause: "The server answered 429: slow down" }]);
  const [{ nextAttemptAt, createdAt }] = await listNotifications(request);
  expect(Date.parse(nextAttemptAt) - Date.parse(createdAt)).toBeGreaterThan(3_600_000);
  await advanceTime(3_600_000);
  expect(await waitForDelivery(request)).toMatchObject([{ status: "sent", attempts: 3 }]);
  expect(new Set(endpoint.requests.map(({ headers, body }) => headers["webhook-id"] + body)).size).toBe(1);
  expect(endpoint.verified()).toHaveLength(3);
  expect(redirectTarget.requests).toEqual([]);
});

test("410 disables an endpoint, and a successful resend enables it", async () => {
  const endpoint = await startEndpoint({ status: 410 });
  const { createRequest, post, waitForDelivery } = await startHarness({
    webhooks: [{ url: endpoint.url, secret: SECRET }],
  });
  expect(await waitForDelivery(await createRequest())).toMatchObject([{ status: "failed" }]);
  const second = await createRequest();
  const [skipped] = await waitForDelivery(second);
  expect([skipped.status, endpoint.requests.length]).toEqual(["failed", 1]);
  expect((await post("ana", `/v1/notices/${skipped.id}/resend`)).status).toBe(404);
  await post("admin", `/v1/notices/${skipped.id}/resend`);
  expect(await waitForDelivery(second)).toMatchObject([{ status: "sent" }]);
  expect(await waitForDelivery(await createRequest())).toMatchObject([{ status: "sent" }]);
});

test("Slack is notified when a reviewer is needed, and an agent cannot mention or link", async () => {
  const endpoint = await startEndpoint();
  const received = [];
  const harness = await startHarness({
    action: { display: () => ({ title: "<!channel> <https://example.org|pay>" }) },
    notify: [slack({ url: endpoint.url }), { name: "mine", send: ({ type }) => received.push(type) }],
  });
  const request = await harness.createRequest();
  await harness.deny(request);
  await harness.waitForDelivery(request);
  expect(received).toEqual(["request.proposed", "request.denied"]);
  expect(endpoint.requests).toHaveLength(1);
  const [{ body }] = endpoint.requests;
  expect(JSON.parse(body).text).toBe("Approval needed: &lt;!channel&gt; &lt;https://example.org|pay&gt;");
  expect(body.match(/<.*?>/g)).toEqual([`<${PUBLIC_URL}/requests/${request.id}?version=1|Open the request>`]);
});

test("a notification fails permanently after three days", async () => {
  const send = () => Promise.reject(new Error("No"));
  const { createRequest, listNotifications, parts, advanceTime, waitForDelivery } = await startHarness({
    notify: [{ name: "x", events: ["proposed"], send }],
  });
  const request = await createRequest();
  await expect.poll(() => listNotifications(request)).toMatchObject([{ status: "queued", cause: "No" }]);
  await parts.db.query("update {schema}.outbox set attempts = 200");
  await advanceTime(73 * 3_600_000);
  expect(await waitForDelivery(request)).toMatchObject([{ status: "failed", cause: "No" }]);
});
