// The load: threads of every graph shape, and concurrent reviewers.
import { setTimeout as sleep } from "node:timers/promises";
import type { Clients } from "./clients.js";
import { ACTIONS, CENTS, SHORT_EXPIRY_MS } from "./constants.js";
import { createSeededRandom } from "./seeded-random.js";

/** A thread that shows no change for this long is left to the checker, which calls it stuck. */
const STUCK_MS = 90_000;
/** One thread in this many asks a question. */
const QUESTION_INTERVAL = 8;

const repeatItem = (count: number, item) => Array(count).fill(item);
const AMOUNTS = [
  ...repeatItem(20, CENTS.reviewed),
  ...repeatItem(3, CENTS.allowed),
  CENTS.large,
  CENTS.ordered,
  CENTS.ordered,
  CENTS.expiring,
];
// Polling the queue takes a second or two, so few calls use it.
const WEIGHTED_ACTIONS = [
  ...ACTIONS,
  ...repeatItem(
    4,
    ACTIONS.filter((name) => name !== "queued"),
  ).flat(),
];

/** Returns review scenarios for a pending request. Calls made together go to different replicas. */
function listReviewScenarios(clients: Clients, shown, random) {
  // A revision inherits the quorum of the call that it revises. In order, an early vote is refused, and sent again later.
  const voteCount = shown.groups.reduce((sum, { quorum }) => sum + quorum, 0);
  const approve = () => ["ana", "ben"].slice(0, voteCount).map((as) => clients.approve(shown, as));
  const runAfterJitter = (act) => sleep(random.below(30)).then(act);
  return [
    ...repeatItem(20, approve),
    ...repeatItem(2, () => [...approve(), ...approve(), ...approve()]),
    ...repeatItem(2, () => [...approve(), clients.approve(shown, "rita")]),
    ...repeatItem(2, () => [
      ...approve(),
      runAfterJitter(() => clients.edit(shown, { cents: shown.args.cents + 1 }, "rita")),
    ]),
    () => [clients.edit(shown, { cents: shown.args.cents + 1 }, "rita"), ...approve()],
    () => random.shuffle([approve, () => [clients.deny(shown, "rita")]]).flatMap((act) => act()),
    () => random.shuffle([approve, () => [clients.requestChanges(shown, "rita")]]).flatMap((act) => act()),
    () => [clients.requestChanges(shown), clients.requestChanges(shown)],
    () => [...approve(), runAfterJitter(() => clients.cancel(shown))],
    () => [...approve(), random.below(2) && runAfterJitter(() => clients.cancelThread(shown.threadId))],
  ];
}

/** Returns scenarios for a pending question. Each person gives a different answer. */
function listQuestionScenarios(clients: Clients, shown) {
  const respond = (as: string) => clients.respond(shown, { id: `answer-${as}` }, as);
  return [
    () => [respond("ana"), respond("ana"), respond("ben")],
    () => [clients.approve(shown, "rita"), clients.respond(shown, { id: 1 }, "ben"), respond("ana")],
    () => [respond("ana"), clients.deny(shown, "rita")],
    () => [respond("ben"), clients.cancel(shown)],
  ];
}

/** Starts a thread, and reviews its requests until it ends. */
export async function runThreadToEnd(clients: Clients, seed: number, number: number, { hasLargeState = false } = {}) {
  const id = `thread-${number}`;
  const random = createSeededRandom(seed, id);
  const calls = Array.from({ length: 1 + random.below(4) }, (_, n) => ({
    action: random.pick(WEIGHTED_ACTIONS),
    tag: `${id}/${n}`,
    cents: random.pick(AMOUNTS),
  }));
  if (!hasLargeState && number % QUESTION_INTERVAL === 3) await clients.start(id, "question", calls.slice(0, 1));
  else await clients.start(id, hasLargeState ? "large" : random.pick(["chain", "fan", "nested", "agent"]), calls);
  async function review(shown) {
    if (shown.args.cents === CENTS.expiring) await sleep(random.below(SHORT_EXPIRY_MS));
    await Promise.all(
      random.pick((shown.args.question ? listQuestionScenarios : listReviewScenarios)(clients, shown, random))(),
    );
  }
  for (let deadline = performance.now() + STUCK_MS; performance.now() < deadline;) {
    const { status, reason, requests = [] } = await clients.thread(id);
    // A deploy renames this node, so a thread that was cut off just before it is correctly stranded.
    if (status === "stranded" && /node after_/.test(reason)) await clients.cancelThread(id);
    if (status !== "running" && status !== "waiting") return;
    const pending = requests.filter((request) => request.status === "pending");
    await Promise.all(pending.map(review));
    if (pending.length) deadline = performance.now() + STUCK_MS;
    else await sleep(500);
  }
}

/** A person settles only what the service has no means to. The rest must end unaided. */
export async function settleUnknown(clients: Clients) {
  const { items } = await clients.get("/v1/requests?outcome=unknown&action=plain");
  await Promise.all(items.map((request) => clients.settle(request)));
}

/** Waits for the calls of cancelled threads, which nobody else waits for. */
export async function drain(clients: Clients) {
  const any = async (outcome) => (await clients.get(`/v1/requests?outcome=${outcome}&limit=1`)).items.length;
  const deadline = performance.now() + STUCK_MS;
  while (((await any("executing")) || (await any("unknown"))) && performance.now() < deadline) await sleep(500);
}
