import { PROPOSAL_GRAPH } from "../../../graphs/proposal.js";
import { getPregel } from "../../../nodes/execution/langgraph/structure.js";
import { createNotFoundError } from "../../auth/permissions.js";
import type { AssistantSearch } from "../../common/schemas/langgraph.js";
import type { Graph, Registry } from "../../runner/registry.js";

/** One read-only assistant for each graph. Its id is the graph's name. */
export class AssistantService {
  readonly #createdAt = new Date().toISOString();

  constructor(private readonly dependencies: { registry: Registry }) {}

  get(id: string) {
    if (id === PROPOSAL_GRAPH || !this.dependencies.registry.graphs.has(id)) throw createNotFoundError("assistant");
    const times = { created_at: this.#createdAt, updated_at: this.#createdAt };
    const metadata: Record<string, unknown> = { created_by: "system" };
    return { assistant_id: id, graph_id: id, name: id, version: 1, config: {}, context: {}, metadata, ...times };
  }

  /** Returns every match, sorted by name. */
  search({ graph_id, name = "", metadata = {}, sort_order }: AssistantSearch) {
    const ids = [...this.dependencies.registry.graphs.keys()].filter((id) => id !== PROPOSAL_GRAPH).sort();
    return (sort_order === "desc" ? ids.reverse() : ids)
      .filter((id) => (graph_id ?? id) === id && id.toLowerCase().includes(name.toLowerCase()))
      .map((id) => this.get(id))
      .filter((assistant) => Object.entries(metadata).every(([key, value]) => assistant.metadata[key] === value));
  }

  async getGraph(id: string, xray?: boolean | number) {
    const graph = this.dependencies.registry.graphs.get(this.get(id).graph_id) as Graph;
    // `Pregel` does not declare the option that compiled graphs take.
    return (await getPregel(graph).getGraphAsync({ xray } as object)).toJSON();
  }
}
