import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { createScriptedModel } from "../support/model.js";

/** A program whose model calls one tool, `act`, once. `fields` are those of `tool()`. */
export const createToolProgram =
  (run, { args = { text: "a" }, setting = undefined, agentOptions = () => ({}), ...fields } = {}) =>
  ({ buildAgent, observeModel, recordEffect }) => {
    const implementation = (input, runtime) => {
      recordEffect(input);
      return run(input, runtime);
    };
    const act = tool(implementation, { name: "act", schema: z.object({ text: z.string() }), ...fields });
    const model = observeModel(createScriptedModel([[{ name: "act", args }]]));
    return { graph: buildAgent({ model, tools: [act], ...agentOptions() }, setting && { act: setting }) };
  };
