import { startService } from "../../support/service.js";

export const PASSWORD = "correct horse battery";

/** Starts a service with the built-in accounts. */
export const startWithAccounts = (options = {}) => startService({ identity: undefined, ...options });

/** An HTTP client with a cookie jar. `send` is `fetch`, or an app's `request`. */
export function createHttpClient(send, base = "") {
  const jar = new Map<string, string>();
  async function call(path: string, body?: unknown, headers = {}) {
    const response = await send(path.startsWith("/") ? base + path : path, {
      method: body === undefined ? "GET" : "POST",
      headers: { cookie: [...jar].map((pair) => pair.join("=")).join("; "), ...headers },
      body: body === undefined || body instanceof URLSearchParams ? body : JSON.stringify(body),
      redirect: "manual",
    });
    const cookies = response.headers.getSetCookie();
    for (const cookie of cookies) jar.set(...(cookie.split(/[=;]/, 2) as [string, string]));
    const text = await response.text();
    const json = /json/.test(response.headers.get("content-type")) && JSON.parse(text);
    return { status: response.status, headers: response.headers, cookies, body: json || text };
  }
  const signIn = (email, password = PASSWORD, headers = {}) => call("/auth/sign-in", { email, password }, headers);
  return { jar, call, signIn, me: () => call("/v1/me") };
}

/** Creates an account, and returns a client that is signed in to it. */
export async function createSignedInClient(service, email: string, roles: string[], overrides = {}) {
  await service.users.create({ email, roles, password: PASSWORD, ...overrides });
  const person = createHttpClient(service.app.request);
  await person.signIn(email);
  return person;
}
