import type { INodeProperties, INodeTypeDescription } from "n8n-workflow";

const showForOperation = (operation: string, fields: INodeProperties[]) =>
  fields.map((field) => ({ ...field, displayOptions: { show: { operation: [operation] } } }));

const RESULT_OUTPUTS = ["Succeeded", "Denied or failed", "Still open"].map((displayName) => ({
  type: "main",
  displayName,
}));

export const description: INodeTypeDescription = {
  name: "countersign",
  displayName: "Countersign",
  description: "Propose an action, wait for a person's approval, and continue with its result",
  group: ["output"],
  version: 1,
  defaults: { name: "Countersign" },
  inputs: ["main"],
  outputs: `={{ $parameter.operation === "read" ? ${JSON.stringify(RESULT_OUTPUTS)} : ["main"] }}`,
  credentials: [{ name: "countersignApi", required: true }],
  webhooks: [
    {
      ...{ name: "default", httpMethod: "POST", responseMode: "onReceived", responseData: "" },
      ...{ path: "={{ $nodeId }}", restartWebhook: true, isFullPath: true },
    },
  ],
  properties: [
    {
      ...{ name: "operation", displayName: "Operation", type: "options", default: "propose", noDataExpression: true },
      options: [
        {
          ...{ value: "propose", name: "Propose and Wait", action: "Propose an action and wait" },
          description: "Countersign runs the action once it is approved",
        },
        {
          ...{ value: "read", name: "Read Result", action: "Read the result of a request" },
          description: "Read the status of a request, and branch on it",
        },
      ],
    },
    ...showForOperation("propose", [
      {
        ...{ name: "action", displayName: "Action", type: "options", default: "", required: true },
        typeOptions: { loadOptionsMethod: "actions" },
      },
      { name: "args", displayName: "Arguments", type: "json", default: "{}", required: true },
      {
        ...{ name: "request", displayName: "Reason", type: "string", default: "" },
        description: "What led to the call, such as the user's message. The reviewer sees it.",
      },
      {
        ...{ name: "subject", displayName: "Subject", type: "string", default: "" },
        description: "Whom or what the call is about, such as a customer's ID",
      },
      {
        ...{ name: "minutes", displayName: "Wait at Most (Minutes)", type: "number", default: 0 },
        typeOptions: { minValue: 0 },
        description: "0 waits until the request's own deadline",
      },
    ]),
    ...showForOperation("read", [
      {
        name: "requestId",
        displayName: "Request ID",
        type: "string",
        default: "={{ $json.requestId }}",
        required: true,
      },
    ]),
  ],
};
