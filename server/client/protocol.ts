// Shared by the client and the n8n node, which bundles it.

/** Below the idle timeout of most proxies. */
const MAX_POLL_SECONDS = 25;

/** Returns the `wait` parameter of a long poll that must end by `deadline`, in epoch milliseconds. */
export const getPollSeconds = (deadline: number) =>
  Math.max(0, Math.min((deadline - Date.now()) / 1000, MAX_POLL_SECONDS));

export const formatUnexpectedResponse = (url: string, status: number) =>
  `${url} returned HTTP ${status} with a body that is not a Countersign response.`;

/** Uses Web Crypto, which browsers also have. */
export const computeSha256 = async (value: unknown) =>
  new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(value))));
