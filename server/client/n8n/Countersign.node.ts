import {
  type IDataObject,
  type IExecuteFunctions,
  type IHttpRequestOptions,
  type ILoadOptionsFunctions,
  type INodeExecutionData,
  type INodeType,
  type INodeTypeDescription,
  type IWebhookFunctions,
  NodeOperationError,
  sleep,
} from "n8n-workflow";
import { computeSha256, formatUnexpectedResponse, getPollSeconds } from "../protocol.js";
import { description } from "./description.js";

/** The fields of the service's answer that the node acts on. */
type Answer = IDataObject & { requestId: string; ended: boolean; outcome: string | null; expiresAt: string };
type NodeContext = IExecuteFunctions | IWebhookFunctions | ILoadOptionsFunctions;

/** Gives the service time to record an expiry, and to send the callback. */
const GRACE_MS = 60_000;
const WAIT_TIMEOUT_MESSAGE =
  "The wait is over, and this call may or may not have run. Do not make it again: read its result.";

async function sendRequest(node: NodeContext, path: string, options: Partial<IHttpRequestOptions> = {}) {
  const { url } = await node.getCredentials<{ url: string }>("countersignApi");
  const { statusCode, body } = await node.helpers.httpRequestWithAuthentication.call(node, "countersignApi", {
    url: url.trim().replace(/\/+$/, "") + path,
    json: true,
    timeout: 90_000,
    ...options,
    returnFullResponse: true,
    ignoreHttpStatusErrors: true,
    disableFollowRedirect: true,
  });
  if (statusCode < 300 && typeof body === "object") return body;
  const detail = body?.detail ?? formatUnexpectedResponse(url, statusCode);
  throw new NodeOperationError(node.getNode(), detail, { description: body?.remedy });
}

const readAnswer = (node: NodeContext, id: string, wait = 0): Promise<Answer> =>
  sendRequest(node, `/v1/requests/${encodeURIComponent(id.trim())}/answer?wait=${wait}`);

const isTool = (node: IExecuteFunctions) => node.getNode().type.endsWith("Tool");

/** Not `getSignedResumeUrl`, whose signature n8n accepts only for an operation named sendAndWait. */
function buildCallbackUrl(node: IExecuteFunctions, itemIndex: number): string {
  const url = new URL(String(node.evaluateExpression("{{ $execution.resumeUrl }}", itemIndex)));
  url.pathname += `/${node.getNode().id}`;
  return url.href;
}

async function proposeItem(node: IExecuteFunctions, itemIndex: number, toolCallId: unknown): Promise<Answer> {
  const getTextParameter = (name: string) => String(node.getNodeParameter(name, itemIndex, "")).trim() || undefined;
  let args = node.getNodeParameter("args", itemIndex);
  try {
    if (typeof args === "string") args = JSON.parse(args);
  } catch (error) {
    throw new NodeOperationError(node.getNode(), `The arguments are not JSON: ${error}`, { itemIndex });
  }
  // Stable when n8n retries this node, and different for every other run.
  const runIndex = node.evaluateExpression("{{ $runIndex }}", itemIndex);
  const callLocation = [
    node.getInstanceId(),
    node.getExecutionId(),
    node.getNode().id,
    runIndex,
    itemIndex,
    toolCallId,
  ];
  const digest = await computeSha256(callLocation);
  const { id } = await sendRequest(node, "/v1/requests", {
    method: "POST",
    headers: { "Idempotency-Key": `n8n-${Buffer.from(digest).toString("hex")}` },
    body: {
      action: getTextParameter("action"),
      args,
      subject: getTextParameter("subject"),
      context: { request: getTextParameter("request") },
      callback: isTool(node) ? undefined : buildCallbackUrl(node, itemIndex),
    },
  });
  return readAnswer(node, id);
}

const toItems = (answers: IDataObject[]): INodeExecutionData[] =>
  answers.map((json, index) => ({ json, pairedItem: { item: index } }));

/** An item that could not be proposed, under n8n's "Continue" setting. */
const isRejected = (json: IDataObject) => json.requestId === undefined;

const omitStaleFields = (answer: IDataObject) =>
  answer.ended === false ? { requestId: answer.requestId, ended: false, message: WAIT_TIMEOUT_MESSAGE } : answer;

/**
 * Waits without pausing the execution. When a model calls one tool twice at once and the first call pauses,
 * n8n 2.8 skips the second, and returns to the model its arguments as its result.
 */
async function pollForAnswer(
  node: IExecuteFunctions,
  initialAnswer: IDataObject,
  waitDeadline: number,
): Promise<IDataObject> {
  let answer = initialAnswer;
  while (answer.ended === false && Date.now() < waitDeadline && !node.getExecutionCancelSignal()?.aborted) {
    const wait = getPollSeconds(waitDeadline);
    // An error would make the model repeat the call, so polling continues.
    answer = await readAnswer(node, String(initialAnswer.requestId), wait).catch(() => omitStaleFields(initialAnswer));
    if (!answer.ended) await sleep(1000);
  }
  return answer;
}

async function proposeAndWait(node: IExecuteFunctions): Promise<INodeExecutionData[][]> {
  const items = node.getInputData();
  const answers: IDataObject[] = [];
  for (const [index, { json }] of items.entries()) {
    const answer = await proposeItem(node, index, json.toolCallId).catch((error) => {
      if (node.continueOnFail()) return { error: error.message };
      throw error;
    });
    answers.push(answer);
  }
  const pendingAnswers = answers.filter((answer) => answer.ended === false) as Answer[];
  if (!pendingAnswers.length) return [toItems(answers)];
  const minutes = node.getNodeParameter("minutes", 0, 0) as number;
  const deadline =
    pendingAnswers.reduce((latest, { expiresAt }) => Math.max(latest, Date.parse(expiresAt)), 0) + GRACE_MS;
  const waitDeadline = minutes > 0 ? Date.now() + minutes * 60_000 : deadline;
  if (isTool(node))
    return [toItems(await Promise.all(answers.map((answer) => pollForAnswer(node, answer, waitDeadline))))];

  // n8n does not run a node again after a wait. The callback's branch receives its input, which a timeout also outputs.
  for (const [index, input] of items.entries()) input.json = omitStaleFields(answers[index] ?? {});
  await node.putExecutionToWait(new Date(waitDeadline));
  return [toItems(answers)];
}

async function readResults(node: IExecuteFunctions): Promise<INodeExecutionData[][]> {
  const answers: Answer[] = [];
  for (const index of node.getInputData().keys()) {
    answers.push(await readAnswer(node, String(node.getNodeParameter("requestId", index))));
  }
  const items = toItems(answers);
  if (isTool(node)) return [items];
  const getOutputIndex = ({ ended, outcome }: IDataObject) => (!ended ? 2 : outcome === "succeeded" ? 0 : 1);
  return [0, 1, 2].map((output) => items.filter(({ json }) => getOutputIndex(json) === output));
}

export class Countersign implements INodeType {
  // n8n's community-node lint looks for these fields in the class.
  description: INodeTypeDescription = {
    ...description,
    icon: "file:countersign.svg",
    subtitle: '={{ $parameter.operation === "read" ? "Read result" : $parameter.action }}',
    usableAsTool: true,
  };

  methods = {
    loadOptions: {
      async actions(this: ILoadOptionsFunctions) {
        const { items }: { items: { name: string }[] } = await sendRequest(this, "/v1/actions");
        // n8n shows a description as HTML, and an upstream's text is untrusted.
        return items.map(({ name }) => ({ name, value: name }));
      },
    },
  };

  async execute(this: IExecuteFunctions) {
    return this.getNodeParameter("operation", 0) === "read" ? readResults(this) : proposeAndWait(this);
  }

  /** The callback is unauthenticated, so its body is ignored. Resumes only if the service reports that all requests ended. */
  async webhook(this: IWebhookFunctions) {
    const waitingItems = this.evaluateExpression("{{ $input.all().map((item) => item.json) }}") as IDataObject[];
    const answers: IDataObject[] = [];
    for (const previous of waitingItems) {
      const answer =
        previous.ended || isRejected(previous) ? previous : await readAnswer(this, String(previous.requestId));
      if (answer.ended === false) return { webhookResponse: {} };
      answers.push(answer);
    }
    return { webhookResponse: {}, workflowData: [toItems(answers)] };
  }
}
