import { review } from "countersign";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createRecordingAction, createSingleCallGraph } from "../../support/service.js";
import { createHttpClient, createSignedInClient, PASSWORD, startWithAccounts } from "./support.js";

const ADMIN = "admin@example.com";
const refund = createRecordingAction();
let started;
let admin;

const createKey = async (body) => (await admin.call("/v1/keys", body)).body.secret;
const approveAs = (person, { id, version, digest }) =>
  person.call(`/v1/requests/${id}/decision`, { decision: "approve", version, digest });
const listVoters = async ({ id }) => (await admin.call(`/v1/requests/${id}`)).body.votes.map(({ by }) => by);

async function createRequest() {
  const { request } = await started.run("desk", { args: { cents: 5 } });
  expect((await approveAs(admin, request)).status).toBe(200);
  return request;
}

beforeAll(async () => {
  const policy = () => review({ quorum: 2 });
  started = await startWithAccounts({ keep: true, graphs: { desk: createSingleCallGraph(refund) }, policy });
  admin = await createSignedInClient(started.service, ADMIN, ["admin", "reviewer"]);
});
afterAll(() => started.service.close());

test("an admin who has voted cannot vote again with access that they grant", async () => {
  const { service, approve, post } = started;
  await service.users.create({ email: "colleague@example.com", roles: ["reviewer"] });
  const earlierKey = await createKey({ name: "earlier", roles: ["reviewer"] });
  const request = await createRequest();

  await approve(request, earlierKey);
  await approve(request, await createKey({ name: "invented", roles: ["reviewer"], email: "invented@example.com" }));
  const deputy = await createKey({ name: "deputy", roles: ["admin"], email: "deputy@example.com" });
  const indirect = await post(deputy, "/v1/keys", { name: "indirect", roles: ["reviewer"], email: "x@example.com" });
  await approve(request, indirect.body.secret);
  await admin.call("/v1/users", { email: "new@example.com", roles: ["reviewer"], password: PASSWORD });
  await admin.call("/v1/users/colleague@example.com", { password: PASSWORD });
  for (const email of ["new@example.com", "colleague@example.com"]) {
    const person = createHttpClient(service.app.request);
    await person.signIn(email);
    expect((await person.call("/auth/password", { current: PASSWORD, password: `${PASSWORD}!` })).status).toBe(200);
    await approveAs(person, request);
  }
  expect([await listVoters(request), refund.effects]).toEqual([[ADMIN], []]);

  await approve(request, (await service.keys.create({ name: "independent", roles: ["reviewer"] })).secret);
  await service.wait(request.threadId);
  expect(refund.effects).toEqual([{ cents: 5 }]);
});

test("a key's vote stays void after its owner is disabled and enabled", async () => {
  const { service, approve, run } = started;
  const email = "owner@example.com";
  await service.users.create({ email, roles: [] });
  const { secret } = await service.keys.create({ name: "owned", roles: ["reviewer"], email });
  const { request } = await run("desk", { args: { cents: 7 } });
  expect((await approve(request, secret)).status).toBe(200);
  for (const disabled of [true, false]) await service.users.update(email, { disabled });
  await approveAs(admin, request);
  expect((await service.wait(request.threadId)).status).toBe("waiting");
  expect(await listVoters(request)).toEqual([ADMIN]);
});

test("a key of the same name in another tenant does not affect a vote", async () => {
  const { service, approve } = started;
  const createAcmeKey = async (name, roles) => (await service.keys.create({ name, roles, tenant: "acme" })).secret;
  await service.keys.create({ name: "first", roles: ["agent"] });
  const bot = { id: "bot", roles: ["agent"], tenant: "acme" };
  const { requests } = await service.invoke("desk", { args: { cents: 9 } }, { as: bot });
  for (const name of ["first", "second"]) await approve(requests[0], await createAcmeKey(name, ["reviewer"]));
  await service.wait(requests[0].threadId);
  expect(refund.effects).toContainEqual({ cents: 9 });
});
