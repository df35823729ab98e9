import { v7 as uuid } from "uuid";
import type { z } from "zod";
import { computeDigest } from "../../../nodes/common/json.js";
import { getTenant } from "../../../nodes/domain/request.js";
import { addUserTextDigests } from "../../../nodes/execution/user-text.js";
import type { Actor } from "../../auth/identity.js";
import type { StartBody } from "../../common/schemas/threads.js";
import { type Registry, requirement } from "../../runner/registry.js";
import { encodeCommand } from "../../runner/thread-command.js";
import { parseTurnConfig } from "../../runner/turn-config.js";
import type { Clock } from "../../store/clock.js";
import type { Thread } from "../../store/types.js";
import { assertValidInput } from "./graphs.js";

/** Validates `body`, and returns the thread to insert, with its first command. */
export async function buildThread(
  { clock, registry }: { clock: Clock; registry: Registry },
  { user, channel }: Actor,
  body: z.output<typeof StartBody>,
): Promise<Thread & { input: string }> {
  const { graph, input, subject, id = uuid() } = body;
  const command = await encodeCommand({ input });
  await assertValidInput(registry, graph, input);
  // The first turn's metadata applies to all turns.
  const { metadata, ...config } = parseTurnConfig(body) ?? {};
  const origin = body.id === undefined ? undefined : computeDigest([graph, subject, command]);
  return {
    id,
    tenant: getTenant(user),
    graph,
    subject,
    status: "running",
    fence: 0,
    turn: 0,
    requirements: [requirement.graph(graph)],
    createdAt: clock.now(),
    input: command,
    state: {
      starter: user,
      channel,
      origin,
      metadata,
      config,
      userTextDigests: addUserTextDigests(undefined, input),
    },
  };
}
