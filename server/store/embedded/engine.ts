import fs from "node:fs";
import { join, resolve } from "node:path";
import type { Extension, PGliteOptions } from "@electric-sql/pglite";
import { loadPGlite, readTemplate } from "./template.js";

/** PGlite, made durable. */
export interface Engine {
  /** Sends Postgres wire protocol messages and returns the response. */
  exchange(messages: Uint8Array): Promise<Buffer>;
  rollBack(): Promise<void>;
  /** Whether a fatal error has stopped it. */
  hasFailed(): boolean;
  /** Rejects all later messages. */
  stop(): Promise<void>;
}

/** `-F` turns fsync off, and the default method, fdatasync, does nothing under Emscripten. */
const getStartParams = (defaults: readonly string[]) => [
  ...defaults.filter((flag) => flag !== "-F"),
  ...["fsync=on", "wal_sync_method=fsync", "log_min_messages=fatal", "log_line_prefix="].flatMap((setting) => [
    "-c",
    setting,
  ]),
];

interface NodeFiles {
  stream_ops: { fsync?(stream: { nfd: number }): number };
  tryFSOperation(operation: () => void): void;
}

/** Emscripten's file system has no fsync, and reports success to Postgres regardless. */
const withFsync: Extension = {
  name: "fsync",
  async setup(_, options) {
    const addFsync = ({ NODEFS }: { NODEFS: NodeFiles }) => {
      NODEFS.stream_ops.fsync = ({ nfd }) => {
        NODEFS.tryFSOperation(() => syncFile(nfd));
        return 0;
      };
    };
    return { emscriptenOpts: { ...options, preRun: [...options.preRun, addFsync] } };
  },
};

/** An engine that failed cannot be closed, so its file descriptors are closed for it. */
function trackFiles() {
  let streams: ({ nfd?: number } | null)[] = [];
  const captureStreams = ({ FS }: { FS: { streams: typeof streams } }) => {
    streams = FS.streams;
  };
  const extension: Extension = {
    name: "file tracking",
    setup: async (_, options) => ({ emscriptenOpts: { ...options, preRun: [...options.preRun, captureStreams] } }),
  };
  function closeFiles() {
    for (const descriptor of new Set(streams.splice(0).map((stream) => stream?.nfd)))
      if (descriptor) fs.closeSync(descriptor);
  }
  return { extension, closeFiles };
}

function syncFile(descriptor: number) {
  // Windows cannot sync a directory.
  if (process.platform !== "win32" || fs.fstatSync(descriptor).isFile()) fs.fsyncSync(descriptor);
}

function syncPath(path: string) {
  const descriptor = fs.openSync(path, fs.statSync(path).isFile() ? "r+" : "r");
  try {
    syncFile(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Initializes a staging directory and renames it, so that a crash during the first start leaves no partial data. */
async function initializeDataDirectory(directory: string, dataDirectory: string) {
  const stagingDirectory = `${dataDirectory}.new`;
  fs.rmSync(stagingDirectory, { recursive: true, force: true });
  const { PGlite } = await loadPGlite();
  await (await PGlite.create(stagingDirectory, { loadDataDir: await readTemplate() })).close();
  for (const name of ["", ...fs.readdirSync(stagingDirectory, { recursive: true, encoding: "utf8" })])
    syncPath(join(stagingDirectory, name));
  fs.renameSync(stagingDirectory, dataDirectory);
  syncPath(directory);
}

/** Cached, because initializing a database takes seconds and a test file opens many. */
let emptyDatabaseArchive: Blob | undefined;

/** Without `directory`, the data is held in memory. */
export async function startEngine(directory?: string): Promise<Engine> {
  const { PGlite, protocol } = await loadPGlite();
  const options: PGliteOptions = { startParams: getStartParams(PGlite.defaultStartParams) };
  const { extension: withFileTracking, closeFiles } = trackFiles();
  if (directory === undefined) {
    emptyDatabaseArchive ??= await readTemplate();
    options.loadDataDir = emptyDatabaseArchive;
  } else {
    options.dataDir = resolve(directory, "postgres");
    options.extensions = { withFsync, withFileTracking };
    if (!fs.existsSync(options.dataDir)) await initializeDataDirectory(directory, options.dataDir);
  }

  let fatalError: string | undefined;
  const onStderr = (line: string) => {
    if (/^(FATAL|PANIC):/.test(line)) fatalError ??= line;
    return true;
  };
  const pglite = await PGlite.create({ ...options, onStderr }).catch((cause) => {
    closeFiles();
    throw new Error(fatalError ?? cause.message, { cause });
  });
  if (directory === undefined) emptyDatabaseArchive ??= await pglite.dumpDataDir("none");
  fatalError = undefined;
  let isStopped = false;

  // A server would exit after a failed write. PGlite continues, and would acknowledge what it has not stored.
  const assertRunning = () => {
    if (fatalError) throw new Error(`the embedded engine stopped after a fatal error (${fatalError})`);
    if (isStopped) throw new Error("the embedded engine is closed");
  };
  const exchangeMessages = async (messages: Uint8Array) => {
    assertRunning();
    const chunks: Uint8Array[] = [];
    await pglite.execProtocolRawStream(messages, { syncToFs: false, onRawData: (bytes) => chunks.push(bytes.slice()) });
    if (fatalError) assertRunning();
    return Buffer.concat(chunks);
  };
  return {
    exchange: exchangeMessages,
    rollBack: async () => void (await exchangeMessages(protocol.serialize.query("rollback"))),
    hasFailed: () => fatalError !== undefined,
    async stop() {
      isStopped = true;
      // Closing writes a checkpoint, which must not mark the pages of a failed write as durable.
      if (fatalError) closeFiles();
      else await pglite.close();
    },
  };
}
