// A workflow that pays a small invoice at once, and a large one after someone in finance has approved it.
import { START, StateGraph } from "@langchain/langgraph";
import { allow, defineAction, gated, review } from "countersign";
import { createService } from "countersign/server";
import { z } from "zod";

const pay = defineAction({
  name: "pay",
  tier: "purchase",
  schema: z.object({ cents: z.int().positive() }),
  execute: ({ cents }) => console.log(`Paid ${cents} cents`), // call your provider here
});

const State = z.object({ cents: z.number(), isPaid: z.boolean().optional() });
const invoices = new StateGraph(State)
  .addNode(
    "pay",
    gated(pay, {
      args: ({ cents }: z.infer<typeof State>) => ({ cents }),
      update: ({ outcome }) => ({ isPaid: outcome === "succeeded" }),
    }),
  )
  .addEdge(START, "pay")
  .compile();

const service = await createService({
  graphs: { invoices },
  policy: ({ args }) => (Number(args.cents) < 10_000 ? allow() : review({ roles: ["finance"] })),
});

for (const cents of [900, 250_000]) {
  const thread = await service.invoke("invoices", { cents }, { as: { id: "bot", roles: ["agent"] } });
  for (const { id, version, digest, args } of thread.requests) {
    console.log(`Approving ${args.cents} cents`);
    await service.decide(id, { decision: "approve", version, digest }, { as: { id: "you", roles: ["finance"] } });
  }
  await service.wait(thread.id);
}
await service.close();
