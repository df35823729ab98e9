import { VERSION } from "../common/version.js";

/** The name and version reported to MCP clients and servers. */
export const IMPLEMENTATION = {
  name: "countersign",
  version: VERSION,
};

export const INSTRUCTIONS =
  "A call to these tools may need a person's approval, which can take hours. It is then answered with a handle, " +
  "and has not run. Never work around a denial with another tool.";
