// Only one process can open the embedded database, so while `dev` runs, `users` and `keys` call it over loopback.
// They authenticate with a token from a file that only the same operating system user can read.
import { hash, randomBytes } from "node:crypto";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { deserialize, serialize } from "node:v8";
import type { Hono } from "hono";
import { getErrorMessage, Problem } from "../../../nodes/common/errors.js";
import type { Service } from "../../index.js";
import { createDataDirectory } from "../../store/embedded/lock.js";
import type { LocalFlags } from "../command.js";

export type OperatorApi = Pick<Service, "users" | "keys">;

const DIRECTORY = ".countersign";
const ADDRESS_FILE = `${DIRECTORY}/dev.json`;
const PATH = "/dev/operator";

interface Address {
  pid: number;
  url: string;
  token: string;
  config?: string;
}

/** Serves `api`, and writes its address. Returns a function that deletes the address. */
export function publishOperatorApi(app: Hono, { url, config }: LocalFlags & { url: string }, api: OperatorApi) {
  const token = randomBytes(32).toString("base64url");
  app.post(`${PATH}/:group{users|keys}/:method`, async (c) => {
    if (hash("sha256", c.req.header("authorization") ?? "") !== hash("sha256", `Bearer ${token}`)) return c.notFound();
    const method = Reflect.get(api[c.req.param("group") as keyof OperatorApi], c.req.param("method"));
    // V8's format keeps dates and undefined arguments.
    const reply = await Promise.try(method, ...deserialize(Buffer.from(await c.req.arrayBuffer()))).then(
      (result) => ({ result }),
      (error) => {
        const { code = "internal", detail = getErrorMessage(error), remedy } = error instanceof Problem ? error : {};
        return { error: { code, detail, remedy } };
      },
    );
    return c.body(new Uint8Array(serialize(reply)));
  });
  createDataDirectory(DIRECTORY);
  const address: Address = { pid: process.pid, url, token, config: config && resolve(config) };
  writeFileSync(ADDRESS_FILE, JSON.stringify(address), { mode: 0o600 });
  return () => rmSync(ADDRESS_FILE, { force: true });
}

function isRunning(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Returns the API of the `dev` that runs in this directory with the same `--config`, if there is one. */
export function findDevOperatorApi({ config }: LocalFlags): OperatorApi | undefined {
  if (!existsSync(ADDRESS_FILE)) return undefined;
  const address: Address = JSON.parse(readFileSync(ADDRESS_FILE, "utf8"));
  if (address.config !== (config && resolve(config)) || !isRunning(address.pid)) return undefined;

  async function callMethod(path: string, args: unknown[]) {
    const headers = { authorization: `Bearer ${address.token}` };
    const body = new Uint8Array(serialize(args));
    const response = await fetch(`${address.url}${PATH}/${path}`, { method: "POST", headers, body }).catch(() => {});
    if (!response?.ok) {
      const detail = `\`countersign dev\` did not respond at ${address.url}.`;
      throw new Problem("unreachable", { detail, remedy: `Retry after its reload, or delete ${ADDRESS_FILE}.` });
    }
    const { result, error } = deserialize(Buffer.from(await response.arrayBuffer()));
    if (error) throw new Problem(error.code, error);
    return result;
  }
  const createProxy = <Group extends keyof OperatorApi>(group: Group) =>
    new Proxy({} as OperatorApi[Group], {
      get:
        (_, method) =>
        (...args: unknown[]) =>
          callMethod(`${group}/${String(method)}`, args),
    });
  return { users: createProxy("users"), keys: createProxy("keys") };
}
