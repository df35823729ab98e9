/** Makes `sslmode` and `sslrootcert=system` mean what they do in psql. pg 8 reads every TLS mode as `verify-full`. */
export function toConnectionString(url: string): string {
  const [, base, query] = /^([^?]*)\?(.*)$/.exec(url.trim()) ?? [];
  const parameters = new URLSearchParams(query);
  if (parameters.get("sslrootcert") === "system") {
    parameters.delete("sslrootcert");
    parameters.set("sslmode", "verify-full");
    return `${base}?${parameters}`;
  }
  const sslMode = parameters.get("sslmode");
  // Without a root certificate, `verify-ca` keeps pg's meaning, and checks against Node's trust store.
  const isLibpqMode =
    sslMode === "require" || sslMode === "prefer" || (sslMode === "verify-ca" && parameters.has("sslrootcert"));
  return isLibpqMode && !parameters.has("uselibpqcompat") ? `${base}?${query}&uselibpqcompat=true` : url.trim();
}
