import { review } from "countersign";
import { Hono } from "hono";
import { expect, test } from "vitest";
import { createUserDirectory } from "../../support/people.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

const args = { cents: 1 };
const startCallService = (options = {}) =>
  startService({ graphs: { call: createSingleCallGraph(createRecordingAction()) }, ...options });

test("an invalid request returns a problem document that names the cause", async () => {
  const { http } = await startCallService();
  const deeplyNestedBody = `{"graph":"call","input":${"[".repeat(100_000)}${"]".repeat(100_000)}}`;
  for (const [method, path, body, status, detail] of [
    ["POST", "/v1/threads", "{", 400, /not JSON/],
    ["POST", "/v1/threads", { graph: "cal1", input: {} }, 400, /cal1/],
    ["POST", "/v1/threads", { graph: "$call", input: {} }, 400, /no graph/],
    ["POST", "/v1/threads", { graph: "call" }, 400, /input/],
    ["POST", "/v1/threads", { graph: "call", input: {}, id: "a\u0000" }, 400, /id/],
    ["POST", "/v1/threads", { graph: "call", input: {}, imput: 1 }, 400, /imput/],
    ["POST", "/v1/threads", deeplyNestedBody, 400, /levels/],
    ["POST", "/v1/threads", { graph: "call", input: "x".repeat(8.5 * 2 ** 20) }, 413, /8 MB/],
    ["POST", "/v1/threads", "x".repeat(20 * 2 ** 20), 413, /MB/],
    ["GET", "/v1/requests?status=waiting", undefined, 400, /status/],
    ["GET", "/v1/requests?limit=0", undefined, 400, /limit/],
    ["GET", "/v1/requests?cursor='", undefined, 400, /cursor/],
    ["GET", "/v1/requests?thread=%00", undefined, 400, /thread/],
    ["GET", "/v1/requests/not-an-id", undefined, 404, /no such/],
    ["GET", "/v1/threads/%00", undefined, 404, /no such/],
    ["GET", "/v1/nothing", undefined, 404, /no such/],
  ]) {
    const response = await http("bot", method, path, body);
    expect([path, response.status, response.headers.get("content-type")]).toEqual([
      path,
      status,
      "application/problem+json",
    ]);
    expect(response.body).toMatchObject({ status, detail: expect.stringMatching(detail), code: expect.any(String) });
    expect(response.body.remedy).not.toBe("");
  }
});

test("the request list is paginated, sorted by nearest deadline, and filterable", async () => {
  const { run, get, deny } = await startCallService({
    policy: ({ args: { cents } }) => review({ expiresIn: cents * 3600_000 }),
  });
  const threads = [];
  for (const cents of [3, 1, 5, 2, 4]) threads.push(await run("call", { args: { cents } }, { subject: `s${cents}` }));
  await deny(threads[0].request);
  async function listAmounts(query) {
    const amounts = [];
    for (let cursor = ""; cursor !== null;) {
      const { body } = await get("ana", `/v1/requests?${query}&limit=2&cursor=${cursor}`);
      amounts.push(...body.items.map((request) => request.args.cents));
      cursor = body.cursor;
    }
    return amounts;
  }
  expect(await listAmounts("status=pending")).toEqual([1, 2, 4, 5]);
  expect(await listAmounts("status=&outcome=")).toEqual([4, 2, 5, 1, 3]);
  expect(await listAmounts("status=denied")).toEqual([3]);
  expect(await listAmounts(`thread=${threads[2].id}`)).toEqual([5]);
  expect(await listAmounts("subject=s2")).toEqual([2]);
  expect(await listAmounts("q=%25")).toEqual([]);
});

test("wait long-polls until the request ends or the timeout elapses", async () => {
  const { run, get, approve } = await startCallService();
  const { request } = await run("call", { args });
  expect((await get("bot", `/v1/requests/${request.id}?wait=0.05`)).body.status).toBe("pending");
  const longPoll = get("bot", `/v1/requests/${request.id}?wait=30`);
  await approve(request);
  expect((await longPoll).body.outcome).toBe("succeeded");
});

test("the app mounts under any path, without affecting the host's routes", async () => {
  const { service } = await startCallService();
  const host = new Hono().route("/tools/approvals", service.app).get("/tools/mine", (c) => c.text("mine"));
  const sendRequest = (path, headers?) => host.request(`/tools${path}`, { headers });
  expect((await sendRequest("/approvals/v1/requests", { authorization: "Bearer ana" })).status).toBe(200);
  expect(await (await sendRequest("/approvals/v1/requests")).json()).toMatchObject({
    status: 401,
    code: "unauthenticated",
  });
  expect(await (await sendRequest("/mine")).text()).toBe("mine");
});

test("the service listens, passes health checks, serves OpenAPI, and ends streams on close", async () => {
  const { service, run } = await startCallService();
  const { url, port } = await service.listen({ port: 0 });
  await expect(service.listen({ port })).rejects.toThrow(/another port/);
  for (const path of ["/healthz", "/readyz"]) expect((await fetch(url + path)).status).toBe(200);
  const { paths } = await (await fetch(`${url}/openapi.json`)).json();
  const { schema } = paths["/v1/requests/{id}/decision"].post.requestBody.content["application/json"];
  expect(schema).toMatchObject({ required: ["decision", "version", "digest"], additionalProperties: false });
  const { id } = await run("call", { args });
  const stream = await fetch(`${url}/v1/threads/${id}/stream`, { headers: { authorization: "Bearer bot" } });
  await service.close();
  expect(await stream.text()).toContain("waiting");
  await expect(run("call", { args })).rejects.toThrow(/closed/);
});

test("a body without Content-Length is read, and authenticate receives a native Request", async () => {
  const { identity } = createUserDirectory();
  const authenticate = (request) => identity.authenticate(request.body ? request : new Request(request));
  const { service } = await startCallService({ identity: { ...identity, authenticate } });
  const { url } = await service.listen({ port: 0 });
  const headers = { authorization: "Bearer bot" };
  const body = new Blob([JSON.stringify({ graph: "call", input: { args } })]).stream();
  expect((await fetch(`${url}/v1/threads`, { method: "POST", headers, body, duplex: "half" })).status).toBe(201);
  expect((await fetch(`${url}/v1/me`, { headers })).status).toBe(200);
});
