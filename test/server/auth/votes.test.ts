// Votes belong to people, with the built-in accounts and keys.
import { review } from "countersign";
import { afterAll, expect, test } from "vitest";
import { createRecordingAction, createSingleCallGraph } from "../../support/service.js";
import { createHttpClient, createSignedInClient, PASSWORD, startWithAccounts } from "./support.js";

const { service, approve, post } = await startWithAccounts({
  keep: true,
  graphs: { desk: createSingleCallGraph(createRecordingAction()) },
  policy: ({ args }) => review(args.review),
});
afterAll(() => service.close({ timeout: "2s" }));

const admin = await createSignedInClient(service, "admin@example.com", ["admin", "reviewer"]);
const ana = await createSignedInClient(service, "ana@example.com", ["reviewer"]);
const ben = await createSignedInClient(service, "ben@example.com", ["reviewer"]);

async function propose(options, as = { id: "bot", roles: ["agent"] }) {
  return (await service.invoke("desk", { args: { cents: 1, review: options } }, { as })).requests[0];
}
const approveAs = (browser, { id, version, digest }) =>
  browser.call(`/v1/requests/${id}/decision`, { decision: "approve", version, digest });
const readRequest = async ({ id }) => (await admin.call(`/v1/requests/${id}`)).body;
const createKey = async (name, fields) => (await service.keys.create({ name, roles: ["reviewer"], ...fields })).secret;

async function expectPending(request, voters) {
  expect(await readRequest(request)).toMatchObject({ status: "pending", votes: voters.map((by) => ({ by })) });
}

test("an account and a key with its email cast one vote, and approve nothing that the other proposed", async () => {
  const key = await createKey("ana-key", { email: "Ana@example.com", roles: ["reviewer", "requester"] });
  const request = await propose({ quorum: 2 });
  await approveAs(ana, request);
  await approve(request, key);
  await expectPending(request, ["ana@example.com"]);

  const { id } = (await post(key, "/v1/threads", { graph: "desk", input: { args: { cents: 1, review: {} } } })).body;
  const [own] = (await service.wait(id)).requests;
  expect((await approveAs(ana, own)).status).toBe(403);
});

test("an admin who has voted gains no vote from a new key, a new account or a password reset", async () => {
  await service.users.create({ email: "cleo@example.com", roles: ["reviewer"], password: PASSWORD });
  const request = await propose({ quorum: 2 });
  await approveAs(admin, request);
  for (const email of [undefined, "other@example.com"]) {
    const { body } = await admin.call("/v1/keys", { name: `key-${email?.length}`, roles: ["reviewer"], email });
    expect((await approve(request, body.secret)).status).toBe(email ? 403 : 200);
  }
  await admin.call("/v1/users", { email: "new@example.com", roles: ["reviewer"], password: PASSWORD });
  await admin.call("/v1/users/cleo@example.com", { password: PASSWORD });
  for (const email of ["new@example.com", "cleo@example.com"]) {
    const browser = createHttpClient(service.app.request);
    await browser.signIn(email);
    await browser.call("/auth/password", { current: PASSWORD, password: `${PASSWORD}!` });
    expect((await approveAs(browser, request)).body.detail).toContain("got access from another voter");
  }
  await expectPending(request, ["admin@example.com"]);
  expect((await approveAs(ben, request)).body.status).toBe("approved");
});

test("a vote stays void when its voter is disabled and enabled before anyone reads the request", async () => {
  const request = await propose({ quorum: 2 });
  await approveAs(await createSignedInClient(service, "dan@example.com", ["reviewer"]), request);
  for (const disabled of [true, false]) await service.users.update("dan@example.com", { disabled });
  await approveAs(ben, request);
  await expectPending(request, ["ben@example.com"]);
  expect((await readRequest(request)).voidVotes).toMatchObject([{ by: "dan@example.com", reason: "access_lost" }]);
});

test("a user whose every role was removed cannot approve a request that names them", async () => {
  const eve = await createSignedInClient(service, "eve@example.com", ["reviewer"]);
  const request = await propose({ users: ["eve@example.com"] });
  await service.users.update("eve@example.com", { roles: [] });
  expect((await approveAs(eve, request)).status).toBe(403);
  await expectPending(request, []);
});

test("a reassignment normalizes an address, and refuses a display name, a disabled user and another tenant's", async () => {
  await service.users.create({ email: "fay@example.com", name: "Fay Field", roles: ["finance"] });
  await service.users.create({ email: "far@example.com", roles: ["finance"], tenant: "other" });
  await service.users.create({ email: "off@example.com", roles: ["finance"] });
  await service.users.update("off@example.com", { disabled: true });
  const path = `/v1/requests/${(await propose({})).id}`;
  for (const name of ["Fay Field", "far@example.com", "off@example.com"]) {
    const { status, body } = await admin.call(`${path}/reassign`, { users: [name] });
    expect([status, body.detail]).toEqual([400, expect.stringContaining(name)]);
  }
  expect((await admin.call(`${path}/candidates?q=field`)).body.users).toMatchObject([{ id: "fay@example.com" }]);
  const { body } = await admin.call(`${path}/reassign`, { users: ["Fay@Example.COM"] });
  expect(body.deciders.users).toEqual(["fay@example.com"]);
});

test("a key's vote counts where another tenant has a key of the same name", async () => {
  const key = await createKey("shared-name");
  await createKey("shared-name", { tenant: "other", roles: ["auditor"] });
  const request = await propose({ quorum: 2 });
  await approve(request, key);
  await expectPending(request, ["shared-name"]);
});
