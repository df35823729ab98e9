export type { User } from "../nodes/domain/schemas.js";
export type { Identity } from "./auth/identity.js";
export type {
  NotificationPayload,
  NotificationView,
} from "./common/schemas/notifications.js";
export type { EventView, RequestView, VersionView } from "./common/schemas/requests.js";
export type { ThreadView } from "./common/schemas/threads.js";
export type { ListenOptions } from "./http/listen.js";
export type {
  ActorOptions,
  GetStateOptions,
  InvokeOptions,
  JoinStreamOptions,
  StreamOptions,
  Thread,
  UpdateStateOptions,
} from "./in-process.js";
export type { Notifier } from "./notifications/options.js";
export { slack } from "./notifications/slack.js";
export type { ServiceOptions } from "./options.js";
export type { ThreadInfo } from "./runner/thread-info.js";
export { createService, type Service } from "./service.js";
