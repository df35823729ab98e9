import type { ApprovalRequest } from "../../nodes/domain/request.js";
import { collectSecret, type Secret } from "../../nodes/domain/secrets.js";
import { defineBatchedRead } from "../store/batched-read.js";
import type { Db, Queryable } from "../store/db.js";
import { readAncestorIds, readSensitiveRequests } from "../store/secrets.js";
import type { Thread } from "../store/types.js";
import type { Registry } from "./registry.js";

export interface SecretsDependencies {
  db: Db;
  registry: Registry;
}

export const listSensitiveActions = ({ registry }: { registry: Registry }) => [
  ...[...registry.actions.values()].flatMap(({ name, definition }) => (definition.sensitive?.length ? [name] : [])),
  ...registry.tools.sensitiveNames,
];

/** Returns the secrets of each thread. A fork copies the state of its original, and so inherits its secrets. */
export async function loadSecretsByThread(
  dependencies: { db: Queryable; registry: Registry },
  threadIds: string[],
): Promise<Map<string, Secret[]>> {
  if (!threadIds.length) return new Map();
  const { db, registry } = dependencies;
  const actions = listSensitiveActions(dependencies);
  const getDeclaredPaths = ({ action }: ApprovalRequest) => registry.actions.get(action)?.definition.sensitive ?? [];
  const [stored, forks] = await Promise.all([
    readSensitiveRequests(db, threadIds, actions),
    readAncestorIds(db, threadIds),
  ]);
  const secrets = stored.flatMap(({ request, versions }) =>
    collectSecret(request, versions, getDeclaredPaths(request)),
  );
  const byThread = Map.groupBy(secrets, ({ request }) => request.threadId);
  for (const { id, ancestorIds } of forks) {
    const inherited = (await readSensitiveRequests(db, ancestorIds, actions)).flatMap(({ request, versions }) => {
      if (!request.content.erased) return collectSecret(request, versions, getDeclaredPaths(request));
      const paths = [...versions.flatMap(({ sensitive }) => sensitive), ...getDeclaredPaths(request)];
      return { request, paths, values: [], input: {}, hasUnknownValues: true };
    });
    byThread.set(id, [...(byThread.get(id) ?? []), ...inherited]);
  }
  return byThread;
}

export const loadSecrets = defineBatchedRead(
  async (dependencies: SecretsDependencies, threadIds: readonly string[]) => {
    const secretsByThread = await loadSecretsByThread(dependencies, [...new Set(threadIds)]);
    return threadIds.map((id) => secretsByThread.get(id) ?? []);
  },
);

/** Like `loadSecrets`, with no query if the thread has none. `requests` include those changed since `thread` was read. */
export async function loadThreadSecrets(
  dependencies: SecretsDependencies,
  thread: Thread,
  requests: ApprovalRequest[],
) {
  const mayHaveSecrets =
    thread.hasSecrets ||
    thread.state.ancestorIds ||
    requests.some(({ current }) => current.number > 1 || current.sensitive.length) ||
    listSensitiveActions(dependencies).length;
  return mayHaveSecrets ? loadSecrets(dependencies, thread.id) : [];
}
