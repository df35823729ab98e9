// The support desk's credentials, and its client for the service.
import { randomBytes } from "node:crypto";
import type { Ticket } from "../../graphs/examples/shop.js";
import { createThreadOptions } from "../../graphs/examples/support-desk.js";
import { Problem } from "../../nodes/common/errors.js";
import type { RequestView } from "../common/schemas/requests.js";
import type { ThreadView } from "../common/schemas/threads.js";
import type { Service } from "../index.js";
import type { Data } from "./data.js";

export const REVIEWER = "reviewer@example.com";

export async function openDesk(service: Service, data: Data) {
  const requestWithKey = async (key: string, path: string, body?: object) =>
    service.app.request(path, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${key}` },
      body: JSON.stringify(body),
    });
  const signIn = async (password: string) =>
    service.app.request("/auth/sign-in", { method: "POST", body: JSON.stringify({ email: REVIEWER, password }) });

  const getOrCreateKey = (name: string, role: string) =>
    data.getOrCreateSecret(
      name,
      async (stored) => (await requestWithKey(stored, "/v1/me")).ok,
      async () => (await service.keys.create({ name, roles: [role] })).secret,
    );
  const agentKey = await getOrCreateKey("support-agent", "agent");
  const reviewerKey = await getOrCreateKey("terminal", "reviewer");
  const customerKey = await getOrCreateKey("maya", "requester");

  async function resetPassword() {
    const account = { name: "Demo reviewer", roles: ["reviewer", "admin"], password: randomBytes(16).toString("hex") };
    const exists = (await service.users.list()).some(({ id }) => id === REVIEWER);
    if (exists) await service.users.update(REVIEWER, { ...account, disabled: false });
    else await service.users.create({ email: REVIEWER, ...account });
    return account.password;
  }
  const password = await data.getOrCreateSecret(REVIEWER, async (stored) => (await signIn(stored)).ok, resetPassword);

  async function requestAsAgent<Result>(path: string, body?: object): Promise<Result> {
    const response = await requestWithKey(agentKey, path, body);
    const result = await response.json();
    if (response.ok) return result;
    throw new Problem(result.code, result);
  }
  const listItems = async <Item>(path: string) => (await requestAsAgent<{ items: Item[] }>(path)).items;
  const startThread = (body: object) => requestAsAgent<{ id: string }>("/v1/threads", body);

  return {
    password,
    reviewerKey,
    customerKey,
    signIn,
    /** A ticket's thread has a fixed id, so starting it is idempotent. */
    start: (ticket: Ticket) => startThread({ graph: "desk", ...createThreadOptions(ticket) }),
    startThread,
    retry: (id: string) => requestAsAgent(`/v1/threads/${id}/retry`, {}),
    listThreads: (limit: number) => listItems<ThreadView>(`/v1/threads?graph=desk&limit=${limit}`),
    listPendingRequests: (limit: number) => listItems<RequestView>(`/v1/requests?status=pending&limit=${limit}`),
  };
}

export type Desk = Awaited<ReturnType<typeof openDesk>>;
