// Compares what clients were told, what the provider saw, and the record. It imports nothing from the product.
import { createHash } from "node:crypto";
import canonicalize from "canonicalize";
import { CENTS, getQuorum } from "./constants.js";

const sha256 = (value) => createHash("sha256").update(canonicalize(value)).digest("hex");
const isJsonEqual = (a, b) => canonicalize(a) === canonicalize(b);
const getQuestion = ({ versions }) => versions[0]?.body.args.question;

/** A function from a key to the items that have it. */
function indexBy(items, getKey) {
  const groups = new Map();
  for (const item of items) (groups.get(getKey(item)) ?? groups.set(getKey(item), []).get(getKey(item))).push(item);
  return (key) => groups.get(key) ?? [];
}

/** Reads the tables themselves, in one snapshot, through anything with pg's `query`. */
export async function readLedger(db, schema: string) {
  const all = async (sql: string) => (await db.query(sql.replace("from ", `from "${schema}".`))).rows;
  await db.query("begin isolation level repeatable read");
  const versions = indexBy(await all("select * from versions order by version"), (row) => row.request_id);
  const events = indexBy(
    await all("select request_id, body, content from events order by seq"),
    (row) => row.request_id,
  );
  const threads = await all("select id, status, state from threads");
  const rows = await all("select id, thread_id, version, status, outcome, seq, state, content from requests");
  await db.query("commit");
  const requests = rows.map(({ state, content, ...row }) => ({
    ...row,
    ...JSON.parse(content),
    head: JSON.parse(state).head,
    versions: versions(row.id).map(({ digest, body }) => ({ digest, body: JSON.parse(body) })),
    events: events(row.id).map(({ body, content }) => ({ ...JSON.parse(body), content: JSON.parse(content) })),
  }));
  return { threads, requests };
}

/** Returns every guarantee violation, as `{ kind, about, detail }`. */
export function checkGuarantees({ clientLog, threads, effects, record, crashes }) {
  const findings = crashes.map((detail) => ({ kind: "crash", about: "a replica", detail }));
  const getClientLog = indexBy(clientLog, (entry) => entry.request ?? entry.thread);
  const getRequestEffects = indexBy(effects, (effect) => effect.requestId);
  const getCallEffects = indexBy(effects, (effect) => effect.args.tag);
  const getCallRequests = indexBy(
    record.requests,
    (request) => request.versions[0]?.body.args.tag ?? getQuestion(request),
  );
  const stored = indexBy([...record.threads, ...record.requests], ({ id }) => id);
  const note = (about: string, faults) => {
    for (const [kind, detail] of faults) findings.push({ kind, about, detail });
  };

  for (const tag of new Set(effects.map(({ args }) => args.tag))) {
    const { length } = getCallEffects(tag);
    if (length > 1) note(tag, [["second effect", `The call took effect ${length} times.`]]);
  }
  for (const effect of effects) {
    note(effect.args.tag, findUnapprovedEffects(effect, getClientLog(effect.requestId), stored(effect.requestId)[0]));
  }
  for (const entry of clientLog)
    note(entry.request ?? entry.thread, findLostChanges(entry, stored(entry.request ?? entry.thread)[0]));
  for (const request of record.requests) {
    note(request.id, findAuditLogErrors(request));
    note(request.id, findUnrequestedEvents(request, getClientLog(request.id)));
    if (getQuestion(request)) note(request.id, findWrongAnswers(request, getClientLog(request.id)));
    else note(request.id, findWrongOutcomes(request, getRequestEffects(request.id)));
  }
  for (const { id, status, state } of record.threads) {
    if (status !== "done" && status !== "cancelled") note(id, [["stuck", `The thread is ${status}: ${state}`]]);
  }
  for (const thread of threads) {
    if (stored(thread.id)[0]?.status === "done")
      note(thread.id, findWrongResults(thread, getCallRequests, getCallEffects));
  }
  return findings;
}

/** Whether it may have been stored: it was accepted, or its response was lost. */
const mayBeStored = ({ status }) => status < 300 || status === 503;

function* findUnapprovedEffects({ key, args, preview }, clientLog, request) {
  const kind = "not approved as shown";
  const version = Number(/-v(\d+)$/.exec(key)?.[1]);
  const approvals = clientLog.filter(
    (entry) =>
      entry.operation === "approve" &&
      mayBeStored(entry) &&
      entry.version === version &&
      isJsonEqual(entry.shown, { args, preview }),
  );
  const people = new Set(approvals.map(({ as }) => as)).size;
  if (people < getQuorum(args.cents)) yield [kind, `${people} people approved what ran.`];
  for (const { operation, status, version: seen } of clientLog) {
    const stops =
      ["deny", "request_changes", "cancel"].includes(operation) || (operation === "edit" && seen >= version);
    if (stops && status === 200) yield [kind, `Version ${version} ran, though a client's ${operation} was accepted.`];
  }
  const voters = request?.events.filter((event) => event.version === version && EVENTS.approve.includes(event.type));
  if (args.cents >= CENTS.ordered && voters?.[0]?.actor !== "ana")
    yield [kind, "The first vote is not the first step's."];
  if (request?.events[0].facts.revises && !people) yield [kind, "A revision ran without a review."];
  const claim = request?.events.find(({ type }) => type === "claimed");
  const { body, digest } = request?.versions[version - 1] ?? {};
  if (claim?.facts.idempotencyKey !== key) yield ["missing from audit log", "No claim was recorded for this effect."];
  else if (claim.digest !== digest || !isJsonEqual([body.args, body.preview], [args, preview])) {
    yield [kind, "What ran is not the version that was claimed."];
  }
}

const EVENTS = {
  approve: ["voted", "approved"],
  deny: ["denied"],
  request_changes: ["denied"],
  edit: ["revised"],
  respond: ["approved", "finished"],
  settle: ["finished"],
};

/** Whether a client's act is what this event records. */
function matchesEvent(event, { operation, as, version, digest, sent }) {
  if (!EVENTS[operation]?.includes(event.type) || event.actor !== as) return false;
  if (operation === "edit") return event.version === version + 1;
  return event.digest === digest && (operation !== "settle" || event.facts.outcome === sent.outcome);
}

function* findLostChanges(entry, row) {
  const { operation, as, status } = entry;
  if (status >= 500 && status !== 503) yield ["error", `A ${operation} was answered with ${status}.`];
  if (status < 200 || status >= 300) return;
  const isStored = operation.startsWith("cancel")
    ? row?.status === "cancelled"
    : row && (operation === "start" || row.events.some((event) => matchesEvent(event, entry)));
  if (!isStored) yield ["decision lost", `The ${operation} by ${as} was acknowledged, and is not in the audit log.`];
}

/** The audit log must not contain an action that was refused, or never sent. */
function* findUnrequestedEvents({ events, versions, status, reason }, clientLog) {
  for (const event of events) {
    if (!event.actor || event.type === "proposed" || event.type === "cancelled") continue;
    if (!clientLog.some((entry) => mayBeStored(entry) && matchesEvent(event, entry))) {
      yield ["invalid audit log", `Event ${event.seq}, ${event.type}, was refused or never sent.`];
    }
    if (EVENTS.approve.includes(event.type) && event.at >= versions[event.version - 1]?.body.expiresAt) {
      yield ["not approved as shown", `Event ${event.seq} approves after the deadline.`];
    }
  }
  // Only the policy's three drifts may end a call here with nobody asking.
  if (status === "cancelled" && !events.at(-1)?.actor && !/unstable/.test(reason)) {
    yield ["decision lost", `Nobody cancelled it: ${reason}`];
  }
}

const STATUS_AFTER = { proposed: "pending", revised: "pending", voided: "pending", approved: "approved" };
const OUTCOME_AFTER = { claimed: "executing", unknown: "unknown" };

/** Recomputes every digest and the chain, and replays the events to see whether they lead to the row. */
function* findAuditLogErrors({ id: requestId, salt, versions, events, ...row }) {
  const kind = "invalid audit log";
  for (const { body, digest } of versions) {
    if (sha256({ ...body, requestId, salt }) !== digest) yield [kind, `Version ${body.number} has another digest.`];
  }
  let [previous, status, outcome] = ["", undefined, null];
  for (const [n, { hash, content, ...event }] of events.entries()) {
    const { seq, type, facts } = event;
    if (seq !== n + 1 || sha256({ ...event, requestId, previous }) !== hash)
      yield [kind, `The chain breaks at ${seq}.`];
    if (content && sha256({ salt, value: content }) !== event.contentDigest) yield [kind, `Event ${seq} was reworded.`];
    if (versions[event.version - 1]?.digest !== event.digest) yield [kind, `Event ${seq} names no version.`];
    if (type === "claimed" && (status !== "approved" || outcome))
      yield [kind, `It was claimed when ${outcome ?? status}.`];
    previous = hash;
    status = ["denied", "expired", "cancelled"].includes(type) ? type : (STATUS_AFTER[type] ?? status);
    outcome = OUTCOME_AFTER[type] ?? facts.outcome ?? outcome;
  }
  const replayed = [events.length, previous, versions.length, status, outcome];
  if (!isJsonEqual(replayed, [row.seq, row.head, row.version, row.status, row.outcome])) {
    yield [kind, `Its events lead to ${status} and ${outcome}, and it is ${row.status} and ${row.outcome}.`];
  }
}

function* findWrongOutcomes({ status, outcome, result }, [effect]) {
  const effectiveStatus = outcome ?? status;
  if (["pending", "approved", "executing", "unknown"].includes(effectiveStatus))
    yield ["stuck", `The request is ${effectiveStatus}.`];
  else if (outcome === "succeeded") {
    if (!effect || (result && result.id !== effect.id)) yield ["wrong outcome", "It succeeded with no such effect."];
    // A provider that denies a call, and then acts on it after its timeout, has misled whoever asked.
  } else if (effect && !(outcome === "failed" && effect.overdue)) {
    yield ["wrong outcome", `It is ${effectiveStatus}, and took effect.`];
  }
}

/** The stored answer is valid, was sent, and is the only one that was accepted. */
function* findWrongAnswers({ status, result }, clientLog) {
  const isStoredAnswer = ({ operation, sent }) => operation === "respond" && isJsonEqual(sent.value, result);
  const wasSent = clientLog.some((entry) => mayBeStored(entry) && isStoredAnswer(entry));
  if (status === "pending") yield ["stuck", "The question is pending."];
  if (status === "approved" && !(wasSent && typeof result.id === "string"))
    yield ["wrong outcome", "Its answer is invalid, or was never sent."];
  for (const entry of clientLog) {
    if (["approve", "respond"].includes(entry.operation) && entry.status === 200 && !isStoredAnswer(entry))
      yield ["decision lost", `The ${entry.operation} by ${entry.as} was accepted, and is not the stored answer.`];
  }
}

/** Each call of a finished thread was one request, and the thread was told how that one ended. */
function* findWrongResults({ calls, callResults = [] }, getRequests, getEffects) {
  for (const { tag } of calls) {
    const [requests, answers] = [getRequests(tag), callResults.filter((entry) => entry.tag === tag)];
    if (requests.length !== 1 || answers.length !== 1) {
      yield ["wrong outcome", `${tag} has ${requests.length} requests and ${answers.length} answers.`];
      continue;
    }
    const [{ status, events, result }] = requests;
    const expectedId = getQuestion(requests[0]) ? result?.id : getEffects(tag)[0]?.id;
    const [{ ending, effect }] = answers;
    const endings = events.flatMap(({ facts }) => facts.outcome ?? []);
    if (!(endings.length ? endings : [status]).includes(ending) || (effect && effect !== expectedId)) {
      yield ["wrong outcome", `The thread was told of ${tag}: ${ending}.`];
    }
  }
}
