import { execFile, execFileSync, spawn } from "node:child_process";
import { appendFileSync, chownSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { findPostgres } from "./programs.js";

export interface Cluster {
  url: string;
  port: number;
  /** The directory of `postgres`, `psql`, `pg_dump` and the rest. */
  bin: string;
  /** The data directory. The server's log is `server.log` inside it. */
  folder: string;
  start(): Promise<void>;
  /** Keeps the data and the port. `immediate` is a crash: the next start recovers from the log. */
  stop(mode?: "fast" | "immediate"): Promise<void>;
  restart(mode?: "fast" | "immediate"): Promise<void>;
  /** Stops the server and deletes its data. */
  remove(): Promise<void>;
}

/** Starts a temporary Postgres on loopback. Its settings are Postgres's own defaults, `fsync` among them. */
export async function startCluster(
  options: { bin?: string; settings?: Record<string, string | number> } = {},
): Promise<Cluster> {
  const bin = options.bin ?? findPostgres();
  if (!bin) throw new Error("No Postgres server binaries were found. Install Postgres, or put initdb on PATH.");
  const folder = mkdtempSync(join(tmpdir(), "countersign-pg-"));
  const user = getUnprivilegedUser();
  if (user) chownSync(folder, user.uid, user.gid);
  const spawnOptions = { ...user, cwd: tmpdir(), env: { PATH: process.env.PATH, LC_ALL: "C" } };
  const runProgram = (program: string, ...args: string[]) =>
    promisify(execFile)(join(bin, program), args, spawnOptions);

  // Waits for our end of its stdin to close, so that no server outlives a killed test run.
  const cleanupScript = 'read _; "$0" stop -D "$1" -m immediate; rm -rf "$1"';
  const watchdog = spawn("sh", ["-c", cleanupScript, join(bin, "pg_ctl"), folder], {
    ...spawnOptions,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  watchdog.on("error", () => {}).unref();

  await runProgram("initdb", "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync");
  const port = await findFreePort();
  const settings = {
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: "",
    max_connections: 300,
    ...options.settings,
  };
  for (const [name, value] of Object.entries(settings)) {
    appendFileSync(join(folder, "postgresql.conf"), `${name} = '${value}'\n`);
  }

  const logPath = join(folder, "server.log");
  const cluster: Cluster = {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    port,
    bin,
    folder,
    async start() {
      await runProgram("pg_ctl", "start", "-D", folder, "-l", logPath, "-w").catch((cause) => {
        throw new Error(`Postgres did not start:\n${readFileSync(logPath, "utf8").slice(-2000)}`, { cause });
      });
    },
    async stop(mode = "fast") {
      if (existsSync(join(folder, "postmaster.pid")))
        await runProgram("pg_ctl", "stop", "-D", folder, "-m", mode, "-w");
    },
    async restart(mode) {
      await cluster.stop(mode);
      await cluster.start();
    },
    async remove() {
      await cluster.stop("immediate");
      rmSync(folder, { recursive: true, force: true });
      watchdog.stdin.destroy();
    },
  };
  await cluster.start();
  return cluster;
}

/** The ids of `nobody` if this process is root, for servers that refuse to run as root. */
export function getUnprivilegedUser(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const readId = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  return { uid: readId("-u"), gid: readId("-g") };
}

/** For programs that cannot listen on port 0. */
export async function findFreePort(): Promise<number> {
  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}
