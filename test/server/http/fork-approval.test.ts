import { review } from "countersign";
import { expect, test } from "vitest";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

async function forkAsAdmin(reviewOptions) {
  const graphs = { call: createSingleCallGraph(createRecordingAction()) };
  const kit = await startService({ graphs, policy: () => review(reviewOptions) });
  kit.people.admin.roles.push("reviewer");
  kit.people.adminKey = { id: "adminKey", person: "admin", roles: ["reviewer"] };
  const original = await kit.run("call", { args: { cents: 1 } });
  const fork = await kit.service.wait((await kit.post("admin", `/v1/threads/${original.id}/fork`)).body.id);
  return { ...kit, originalRequest: original.request, forkRequest: fork.requests[0] };
}

test("the admin who forks a thread cannot approve the fork's call with any credential", async () => {
  const { approve, originalRequest, forkRequest } = await forkAsAdmin({});
  expect((await approve(forkRequest, "admin")).status).toBe(403);
  expect((await approve(forkRequest, "adminKey")).status).toBe(403);
  expect((await approve(forkRequest, "ana")).body).toMatchObject({ status: "approved", requester: "bot" });
  expect((await approve(originalRequest, "admin")).body.status).toBe("approved");
});

test("the admin who forks a thread can approve the fork's call if the ruling allows self-approval", async () => {
  const { approve, forkRequest } = await forkAsAdmin({ self: true });
  expect((await approve(forkRequest, "admin")).body.status).toBe("approved");
});
