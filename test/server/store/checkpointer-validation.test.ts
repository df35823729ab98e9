// LangChain's conformance suite for checkpointers, on the write and read path of a run.
import { deltaChannelHistoryTests, validate } from "@langchain/langgraph-checkpoint-validation";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { RunSaver } from "../../../server/store/checkpointer/run-saver.js";
import { ThreadSaver } from "../../../server/store/checkpointer/thread-saver.js";
import { Clock } from "../../../server/store/clock.js";
import { migrate } from "../../../server/store/migrate.js";
import { openDatabase } from "../../../server/store/open.js";
import { readThread } from "../../../server/store/threads.js";
import { Writer } from "../../../server/store/write.js";
import { createTestDatabase } from "../../support/database.js";

/** Two tests migrate checkpoints older than format v4, which no release of Countersign has written. */
const PRE_V4_TITLE = "should migrate pending sends";

// The suite uses vitest's globals.
const defineTest = (title, body) => title === PRE_V4_TITLE || it(title, body);
Object.assign(globalThis, { afterAll, afterEach, beforeAll, beforeEach, describe, expect });
globalThis.it = Object.assign(defineTest, { each: it.each.bind(it) });

const owner = { accept: () => true, acceptStateSize: () => true, applyBackpressure() {} };

/** A saver serves one thread, and a run stores its buffer. This adapter selects the thread, and stores after each write. */
function createAdapter(db, writer) {
  async function writeToThread({ configurable: { thread_id: id } }, writeToSaver) {
    if (!(await readThread(db, id))) {
      const create = {
        id,
        tenant: "",
        graph: "suite",
        status: "done",
        fence: 0,
        turn: 0,
        requirements: [],
        createdAt: 0,
        state: { starter: { id: "bot" } },
      };
      await writer.write({ thread: id, create });
    }
    const saver = new RunSaver(db, await readThread(db, id), owner);
    const result = await writeToSaver(saver);
    await writer.write({ thread: id, ...(await saver.take()), set: { head: saver.latestId } });
    return result;
  }
  const createReader = (config) => new ThreadSaver(db, config.configurable.thread_id ?? "");
  return {
    put: (config, ...args) => writeToThread(config, (saver) => saver.put(config, ...args)),
    putWrites: (config, ...args) => writeToThread(config, (saver) => saver.putWrites(config, ...args)),
    get: (config) => createReader(config).get(config),
    getTuple: (config) => createReader(config).getTuple(config),
    list: (config, options) => createReader(config).list(config, options),
    getDeltaChannelHistory: (options) => createReader(options.config).getDeltaChannelHistory(options),
    deleteThread: (id) => new ThreadSaver(db, id).deleteThread(id),
  };
}

let db;
const initializer = {
  checkpointerName: "countersign",
  beforeAllTimeout: 60_000,
  async beforeAll() {
    const { database, schema } = createTestDatabase();
    db = await openDatabase(database, schema);
    await migrate(db);
  },
  afterAll: () => db.close(),
  async createCheckpointer() {
    await db.query("delete from {schema}.checkpoints");
    return createAdapter(db, new Writer({ db, clock: new Clock() }));
  },
};

validate(initializer);
deltaChannelHistoryTests(initializer);
