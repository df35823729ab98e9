import { expect, test } from "vitest";
import { startService } from "../../support/service.js";

test("the OpenAPI document has what a client generator needs", async () => {
  const { service } = await startService({});
  const { paths } = await (await service.app.request("/openapi.json")).json();
  const operationIds = Object.values(paths).flatMap((path) =>
    Object.values(path).map(({ operationId }) => operationId),
  );
  expect(new Set(operationIds).size).toBe(operationIds.length);
  for (const operationId of operationIds) expect(operationId).toMatch(/^[a-z][A-Za-z\d]+$/);
  expect(paths["/v1/requests/{id}/decision"].post).toMatchObject({
    operationId: "postRequestsByIdDecision",
    requestBody: { required: true },
  });
  expect(paths["/v1/threads/{id}/cancel"].post.requestBody.required).toBe(false);
  expect(paths["/v1/requests"].post.parameters).toContainEqual(
    expect.objectContaining({ in: "header", name: "Idempotency-Key", required: false }),
  );
});
