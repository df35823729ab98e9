import { PeriodicTask } from "../common/periodic-task.js";
import { abandonNotifications } from "../store/outbox.js";
import type { ChannelDependencies } from "./channel.js";
import { type DispatcherDependencies, OutboxDispatcher } from "./dispatcher.js";
import type { Subscription } from "./subscriptions.js";

const CLEANUP_INTERVAL_MS = 3_600_000;

/** Opens each channel. Returns one job that runs all dispatchers, and fails the notifications of removed channels. */
export async function openDispatchers(
  subscriptions: Subscription[],
  dependencies: DispatcherDependencies & ChannelDependencies,
) {
  const { db, logger, identity } = dependencies;
  const names = subscriptions.map(({ name }) => name);
  if (!names.length) return {};
  if (names.includes("email") && !identity.members) {
    logger.warn("identity.members is not set, so no email notification reaches the members of a role");
  }
  const dispatchers: OutboxDispatcher[] = [];
  for (const subscription of subscriptions) {
    dispatchers.push(
      new OutboxDispatcher(subscription, await subscription.definition.open(dependencies), dependencies),
    );
  }
  const cleanupTask = new PeriodicTask("outbox", CLEANUP_INTERVAL_MS, logger, () => abandonNotifications(db, names));
  const jobs = [...dispatchers, cleanupTask];
  return {
    start: async () => void (await Promise.all(jobs.map((job) => job.start()))),
    close: async () => void (await Promise.all(jobs.map((job) => job.close()))),
  };
}
