// The application under test. It uses only the public API, and has no fault injection.
import { Annotation, END, Send, START, StateGraph } from "@langchain/langgraph";
import { accepted, allow, askHuman, defineAction, gated, gatedTools, review, reviewInOrder } from "countersign";
import { createAgent } from "langchain";
import { z } from "zod";
import { createScriptedModel } from "../support/model.js";
import { ACTIONS, CENTS, getQuorum, SHORT_EXPIRY_MS, TIMEOUT_MS } from "./constants.js";
import { send } from "./send.js";

/** A replica's `Date` may be skewed. */
const getUnskewedTime = () => performance.timeOrigin + performance.now();

function defineActions({ name: replica, provider, release }) {
  async function reconcile(_, { idempotencyKey: key }) {
    const { id } = (await send(`${provider}/find`, { body: { key } })).body;
    return id ? { outcome: "succeeded", result: { id } } : { outcome: "failed" };
  }
  const options = {
    reconciled: { reconcile, preview: () => ({ release }) },
    keyed: { idempotent: { window: "1h" } },
    queued: { reconcile },
    plain: { version: release },
  };
  return ACTIONS.map((action) =>
    defineAction({
      name: action,
      tier: "purchase",
      schema: z.object({ tag: z.string(), cents: z.int(), memo: z.string().optional() }),
      timeout: TIMEOUT_MS,
      ...options[action],
      // It ignores its signal, so that a response can arrive after the timeout.
      async execute(args, { idempotencyKey: key, requestId, preview }) {
        const call = { action, key, requestId, args, preview, replica, deadline: getUnskewedTime() + TIMEOUT_MS };
        const { id } = (await send(`${provider}/act`, { body: call })).body;
        return action === "queued" ? accepted(id) : { id };
      },
    }),
  );
}

const State = Annotation.Root({
  calls: Annotation,
  /** Whether to tell the provider when the node after the calls runs. */
  reportsFollowUp: Annotation,
  padding: Annotation,
  ends: Annotation({ reducer: (ends, more) => ({ ...ends, ...more }), default: () => ({}) }),
});

const findNextCall = ({ calls, ends }) => calls.find(({ tag }) => !ends[tag]);

/** Each release builds other arguments, previews other facts, raises an action's version and rewires the graphs. */
export function createApplication(settings) {
  const { provider, release } = settings;
  const actions = defineActions(settings);
  const last = `after_${release}`;

  function buildGraph(route, routeAfterCall) {
    const graph = new StateGraph(State).addNode(last, async ({ reportsFollowUp }, { configurable }) => {
      if (reportsFollowUp) await send(`${provider}/follow-up`, { body: { thread: configurable.thread_id } });
      return {};
    });
    for (const action of actions) {
      const args = (state) => ({ ...findNextCall(state), action: undefined, memo: `é\u0000 release ${release}` });
      graph.addNode(
        action.name,
        gated(action, { args, update: (end, state) => ({ ends: { [findNextCall(state).tag]: end } }) }),
      );
      graph.addConditionalEdges(action.name, routeAfterCall);
    }
    return graph.addConditionalEdges(START, route).addEdge(last, END).compile();
  }
  const routeSequentially = (state) => findNextCall(state)?.action ?? last;
  const routeInParallel = ({ calls }) => calls.map((call) => new Send(call.action, { calls: [call], ends: {} }));
  const chain = buildGraph(routeSequentially, routeSequentially);

  const createPaddingNode = (character) => () => ({ padding: character.repeat(5 * 1024 * 1024) });
  const large = new StateGraph(State)
    .addSequence({
      first: createPaddingNode("a"),
      second: createPaddingNode("b"),
      inner: chain,
      clear: () => ({ padding: "" }),
    })
    .addEdge(START, "first");

  async function askQuestion({ calls: [{ tag, cents }] }) {
    const expiresIn = cents === CENTS.expiring ? SHORT_EXPIRY_MS : "1h";
    return { ends: { [tag]: await askHuman({ question: tag, schema: z.object({ id: z.string() }), expiresIn }) } };
  }

  // Two calls a turn. Its message lists them, so that it also works after a restart.
  const model = createScriptedModel(([first], turn) => {
    const calls = JSON.parse(first.text).slice(turn * 2, turn * 2 + 2);
    return calls.length ? calls.map(({ action, ...args }) => ({ name: action, args, id: args.tag })) : "done";
  });
  return {
    graphs: {
      chain,
      large: large.compile(),
      fan: buildGraph(routeInParallel, () => END),
      nested: new StateGraph(State).addNode("inner", chain).addEdge(START, "inner").compile(),
      question: new StateGraph(State).addNode("ask", askQuestion).addEdge(START, "ask").compile(),
      agent: createAgent({ model, tools: gatedTools(actions) }),
    },
    policy({ args: { cents = CENTS.reviewed } }) {
      if (cents >= CENTS.ordered) return reviewInOrder(review({ users: ["ana"] }), review({ users: ["ben", "rita"] }));
      const quorum = getQuorum(cents);
      return quorum ? review({ quorum, expiresIn: cents === CENTS.expiring ? SHORT_EXPIRY_MS : "1h" }) : allow();
    },
  };
}
