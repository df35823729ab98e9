// The caller of the HTTP contender. It has its own process, so that its CPU time is not the service's.
import { runConcurrently } from "./measure.js";

const { url, keys, input } = JSON.parse(process.env.BENCH_CLIENT);

async function callApi(key, path, body?) {
  const response = await fetch(`${url}/v1${path}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${key}` },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${path} returned ${response.status}: ${await response.text()}`);
  return response.json();
}

async function startThread() {
  const { id } = await callApi(keys.agent, "/threads", { graph: "main", input });
  return callApi(keys.agent, `/threads/${id}?wait=30`);
}

async function approveThread({ id: threadId, requests: [{ id, version, digest }] }) {
  await callApi(keys.reviewer, `/requests/${id}/decision`, { decision: "approve", version, digest });
  await callApi(keys.agent, `/threads/${threadId}?wait=30`);
}

const runCycles = (count, concurrency) =>
  runConcurrently(count, concurrency, async () => approveThread(await startThread()));

const COMMANDS = { startThread, approveThread, runCycles };
process.on("message", async ([name, ...args]) => process.send({ result: await COMMANDS[name](...args) }));
process.on("disconnect", () => process.exit());
