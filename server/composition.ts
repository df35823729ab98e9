// The composition root: builds each part from the parts above it.

import { Problem } from "../nodes/common/errors.js";
import type { Action } from "../nodes/execution/action.js";
import { createBuiltInIdentity, createSessionsLoader } from "./auth/built-in.js";
import { SignInOptions } from "./auth/options.js";
import { createLogger } from "./common/logger.js";
import { type BackgroundJob, PeriodicTask } from "./common/periodic-task.js";
import { createHttpApp } from "./http/app.js";
import { McpGateway } from "./mcp/gateway.js";
import { openDispatchers } from "./notifications/index.js";
import { createSubscriptions } from "./notifications/subscriptions.js";
import type { Options } from "./options.js";
import { Registry } from "./runner/registry.js";
import { Runner } from "./runner/runner.js";
import { LocalConfigs } from "./runner/turn-config.js";
import { AccountService } from "./services/accounts/account-service.js";
import { SignInService } from "./services/accounts/sign-in-service.js";
import { AuditService } from "./services/audit/audit-service.js";
import { loadSealKey } from "./services/audit/key.js";
import { createAuditMaintenance } from "./services/audit/maintenance.js";
import { getDefaultLimits } from "./services/caller-limits.js";
import { composeChatServices } from "./services/chat/index.js";
import { RequestIndexer } from "./services/history/indexer.js";
import { NotificationService } from "./services/notifications.js";
import { OperationsService } from "./services/operations/operations-service.js";
import { checkDatabaseOrigin } from "./services/operations/restore.js";
import { ProposalService } from "./services/proposals/proposal-service.js";
import { RequestService } from "./services/requests/request-service.js";
import { loadRedactor, loadRequestView } from "./services/requests/views.js";
import { ThreadStateService } from "./services/threads/state-service.js";
import { StreamService } from "./services/threads/stream-service.js";
import { ThreadService } from "./services/threads/thread-service.js";
import { Clock } from "./store/clock.js";
import type { Db } from "./store/db.js";
import { migrate } from "./store/migrate.js";
import { openDatabase } from "./store/open.js";
import { PubSub } from "./store/pubsub.js";
import { RequestWatcher } from "./store/request-watcher.js";
import { ThreadWatcher } from "./store/thread-watcher.js";
import { Writer } from "./store/write.js";

const PROPOSAL_CLEANUP_INTERVAL_MS = 3_600_000;
const STREAM_PRUNE_INTERVAL_MS = 60_000;

/** For the testing kit: a database that it can disconnect, and a wrapper for each action. */
export interface Overrides {
  db?: Db;
  replace?(action: Action): Action;
}

export type Parts = Awaited<ReturnType<typeof composeParts>>;

/** Opens and migrates the database. Starts nothing. */
export async function composeParts(options: Options, overrides: Overrides) {
  const { identity: customIdentity, publicUrl, email, webhooks, mayInspect, mcp, metricsToken } = options;
  const { policy, context, ungatedTools, concurrency, maxStateBytes, nodeTimeout } = options;
  const { callbackOrigins } = options.proposals;
  const hasCustomIdentity = customIdentity !== undefined;
  if (hasCustomIdentity && options.signIn) {
    const detail = "createService: `signIn` is for the built-in accounts, which `identity` replaces.";
    throw new Problem("invalid_option", { detail, remedy: "Remove `signIn` or `identity`." });
  }

  // Invalid options fail here, before the database is opened.
  const logger = createLogger(options.log);
  const registry = await Registry.load(options, overrides.replace);
  const hasBuiltInAccounts = !hasCustomIdentity;
  const subscriptions = createSubscriptions({
    email,
    webhooks,
    notify: options.notify,
    callbackOrigins,
    hasBuiltInAccounts,
  });

  // Store
  await using cleanupOnError = new AsyncDisposableStack();
  const db = overrides.db ?? (await openDatabase(options.database, options.schema));
  cleanupOnError.defer(() => db.close());
  await migrate(db);
  const clock = new Clock();
  await clock.sync(db);
  await checkDatabaseOrigin({ db, clock, logger });
  const pubsub = new PubSub(db);
  const watcher = new ThreadWatcher({ db, pubsub, logger });
  const requestWatcher = new RequestWatcher({ db, pubsub, logger });
  const writer = new Writer({ db, clock, subscriptions });

  // Identity
  const notify = Boolean(email) && hasBuiltInAccounts;
  const sessionDependencies = { db, logger, publicUrl, notify, signIn: options.signIn ?? SignInOptions.parse({}) };
  const loadSessions = createSessionsLoader(sessionDependencies);
  const identity = customIdentity ?? createBuiltInIdentity({ db, loadSessions });

  // Runner
  const runnerOptions = { hasCustomIdentity, policy, context, ungatedTools, concurrency, maxStateBytes, nodeTimeout };
  const localConfigs = new LocalConfigs();
  const runner = new Runner({ localConfigs, db, clock, logger, writer, pubsub, registry, identity, ...runnerOptions });
  const createLedger = runner.createLedger.bind(runner);

  // Services
  const defaultLimits = getDefaultLimits(options.proposals, hasCustomIdentity);
  const indexer = new RequestIndexer({ db, logger, registry });
  const requests = new RequestService({
    indexer,
    db,
    clock,
    logger,
    runner,
    watcher,
    registry,
    createLedger,
    customIdentity,
  });
  const threads = new ThreadService({
    watcher,
    maxStateBytes,
    db,
    clock,
    pubsub,
    registry,
    runner,
    writer,
    mayInspect,
    defaultLimits,
  });
  const threadStates = new ThreadStateService({ db, registry, mayInspect });
  const streams = new StreamService({ db, registry, runner, watcher, mayInspect });
  const proposals = new ProposalService({
    db,
    clock,
    runner,
    watcher,
    registry,
    requests,
    threads,
    defaultLimits,
    callbackOrigins,
  });
  const chat = composeChatServices({ db, pubsub, registry, requests, threads, threadStates, streams, defaultLimits });
  const accounts = new AccountService({ db, notify });
  const signIn = new SignInService({ ...sessionDependencies, loadSessions });
  const notifications = new NotificationService({ db, findRequest: (user, id) => requests.find({ user }, id) });
  const sealKey = loadSealKey(db, options.auditKey);
  const audit = new AuditService({ db, clock, writer, registry, sealKey, requests, threads });
  const operations = new OperationsService({ db, writer, pubsub, metricsToken });

  // Notifications and MCP
  const dispatchers = await openDispatchers(subscriptions, {
    db,
    clock,
    logger,
    pubsub,
    identity,
    publicUrl,
    loadRedactor: (request) => loadRedactor({ db, registry }, undefined, request),
    loadRequestView: (request) => loadRequestView({ db, registry }, undefined, request),
  });
  const emailModule = email && (await import("./notifications/email/index.js"));
  const replies =
    email && (await emailModule?.openEmailReplies(email, { db, clock, logger, identity, requests, createLedger }));
  const mcpOptions = { upstreams: mcp.upstreams, waitMs: mcp.wait };
  const gateway = new McpGateway({ db, clock, logger, registry, requests, threads, proposals, ...mcpOptions });

  // HTTP
  const services = {
    requests,
    threads,
    streams,
    threadStates,
    proposals,
    accounts,
    signIn,
    notifications,
    audit,
    operations,
  };
  const httpOptions = {
    ...chat,
    corsOrigins: [...options.cors.origins],
    hasCustomIdentity,
    publicUrl,
    hosts: mcp.hosts,
  };
  const app = createHttpApp({
    requestWatcher,
    logger,
    identity,
    gateway,
    inboundEmail: replies?.webhook,
    ...services,
    ...httpOptions,
  });

  /** Started in this order, and closed in reverse. */
  const jobs: BackgroundJob[] = [
    new PeriodicTask("proposals", PROPOSAL_CLEANUP_INTERVAL_MS, logger, () => proposals.deleteExpired()),
    new PeriodicTask("streams", STREAM_PRUNE_INTERVAL_MS, logger, streams.prune),
    watcher,
    requestWatcher,
    indexer,
    gateway,
    dispatchers,
    replies?.imapReader ?? {},
    createAuditMaintenance({ db, clock, writer, logger, sealKey, retentionMs: options.retention }),
  ];

  cleanupOnError.move();
  return {
    options,
    logger,
    registry,
    db,
    clock,
    pubsub,
    writer,
    identity,
    runner,
    localConfigs,
    indexer,
    ...services,
    app,
    jobs,
  };
}
