// A second graph, whose threads show a subgraph, a question and a failure in the inspector. It has no side effects.
import { AIMessage } from "@langchain/core/messages";
import { Annotation, END, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { z } from "zod";

const State = Annotation.Root({
  ...MessagesAnnotation.spec,
  item: Annotation<string>,
  city: Annotation<string>,
  condition: Annotation<string | undefined>,
  isRestockable: Annotation<boolean>,
  stockCount: Annotation<number>,
});

const Grade = z.object({
  condition: z.enum(["like new", "used", "damaged"]),
  isRestockable: z.boolean().meta({ title: "Can it be sold again?" }),
});

const Inspection = Annotation.Root({
  item: State.spec.item,
  condition: State.spec.condition,
  isRestockable: State.spec.isRestockable,
});

const inspection = new StateGraph(Inspection)
  .addNode("read_photos", ({ condition }) => ({ isRestockable: condition === "like new" }))
  .addNode("ask_staff", ({ item }) =>
    interrupt(`The photos of the ${item} are blurred. What is its condition?`, { responseSchema: Grade }),
  )
  .addEdge(START, "read_photos")
  .addConditionalEdges("read_photos", ({ condition }) => (condition ? END : "ask_staff"), ["ask_staff", END])
  .addEdge("ask_staff", END)
  .compile();

export const returnsGraph = new StateGraph(State)
  .addNode("receive", ({ item }) => ({ messages: [new AIMessage(`I am checking the ${item} and our stock.`)] }))
  .addNode("inspect", inspection)
  .addNode("count_stock", () => ({ stockCount: 12 }))
  .addNode("plan_pickup", ({ city, condition }) => {
    if (city !== "Leeds")
      throw new Error(`No courier serves ${city}. Set the city to "Leeds" at the last checkpoint, and fork.`);
    return { messages: [new AIMessage(`It is graded "${condition}". A courier can collect it in ${city} tomorrow.`)] };
  })
  .addEdge(START, "receive")
  .addEdge("receive", "inspect")
  .addEdge("receive", "count_stock")
  .addEdge(["inspect", "count_stock"], "plan_pickup")
  .addEdge("plan_pickup", END)
  .compile();

const RETURNS = [
  { item: "tea towel", city: "Leeds", condition: "like new" },
  { item: "bread knife", city: "Seattle", condition: "used" },
  { item: "copper kettle", city: "Leeds" },
];

/** The bodies that start a thread that ends, one that fails, and one that asks a question. */
export const RETURN_THREADS = RETURNS.map((fields, index) => ({
  id: `return-${index + 1}`,
  graph: "returns",
  input: { ...fields, messages: [{ role: "user", content: `I would like to return the ${fields.item}.` }] },
}));
