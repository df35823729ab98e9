import type { Registry } from "../../runner/registry.js";
import type { Db } from "../../store/db.js";
import type { PubSub } from "../../store/pubsub.js";
import type { DefaultLimits } from "../caller-limits.js";
import type { RequestService } from "../requests/request-service.js";
import type { ThreadStateService } from "../threads/state-service.js";
import type { StreamService } from "../threads/stream-service.js";
import type { ThreadService } from "../threads/thread-service.js";
import { AssistantService } from "./assistant-service.js";
import { ChatRunService } from "./chat-run-service.js";
import { ChatThreadService } from "./chat-thread-service.js";
import { InterruptService } from "./interrupt-service.js";
import { ItemService } from "./item-service.js";

interface Dependencies {
  db: Db;
  pubsub: PubSub;
  registry: Registry;
  requests: RequestService;
  threads: ThreadService;
  threadStates: ThreadStateService;
  streams: StreamService;
  defaultLimits: DefaultLimits;
}

/** Builds the use cases behind `/langgraph`. */
export function composeChatServices(dependencies: Dependencies) {
  const assistants = new AssistantService(dependencies);
  const interrupts = new InterruptService(dependencies);
  const chatThreads = new ChatThreadService({ ...dependencies, interrupts });
  const chatRuns = new ChatRunService({ ...dependencies, assistants, interrupts, chatThreads });
  return { assistants, interrupts, chatThreads, chatRuns, items: new ItemService(dependencies) };
}
