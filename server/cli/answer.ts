import type { Command } from "commander";
import type { RequestView } from "../common/schemas/requests.js";
import { addRemoteCommand, type RemoteFlags, requestApi } from "./remote.js";
import { createUsageError, printResult } from "./terminal.js";

function parseJsonAnswer(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw createUsageError("The question's schema is not a string, so <value> must be JSON");
  }
}

export function registerAnswerCommand(requests: Command, getRequestPath: (id: string) => string) {
  addRemoteCommand(
    requests,
    "answer <id> <value>",
    "Answer a question: text if its schema is a string, or else JSON",
  ).action(async (id: string, text: string, flags: RemoteFlags) => {
    const { version, digest, args } = await requestApi<RequestView>(flags, getRequestPath(id));
    // Without a schema the request is no question, which the service reports.
    const value = !args.schema || Object(args.schema).type === "string" ? text : parseJsonAnswer(text);
    const request = await requestApi<RequestView>(flags, `${getRequestPath(id)}/response`, { version, digest, value });
    printResult(flags, request, [`Question ${request.id} is answered.`]);
  });
}
