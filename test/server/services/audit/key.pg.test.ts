import { afterEach, expect, test, vi } from "vitest";
import { startService } from "../../../support/service.js";
import { auditKey, startDesk } from "./support.js";

afterEach(() => vi.unstubAllEnvs());

test("in production, a service on Postgres needs a seal key", async () => {
  vi.stubEnv("NODE_ENV", "production");
  vi.stubEnv("COUNTERSIGN_AUDIT_KEY", "");
  await expect(startService()).rejects.toThrow(/COUNTERSIGN_AUDIT_KEY/);
  vi.stubEnv("COUNTERSIGN_AUDIT_KEY", auditKey);
  expect((await (await startService()).get("ana", "/v1/audit/status")).body).toEqual({ keyed: true });
});

test("elsewhere, the API reports that the log is unkeyed", async () => {
  vi.stubEnv("COUNTERSIGN_AUDIT_KEY", "");
  const { get, cycle } = await startDesk({ auditKey: undefined });
  expect((await get("ana", "/v1/audit/status")).body).toEqual({ keyed: false });
  expect((await get("ana", `/v1/requests/${(await cycle()).id}/record`)).body).toMatchObject({
    intact: true,
    keyed: false,
  });
});
