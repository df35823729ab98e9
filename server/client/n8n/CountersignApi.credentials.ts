import type {
  IAuthenticateGeneric,
  ICredentialTestRequest,
  ICredentialType,
  Icon,
  INodeProperties,
} from "n8n-workflow";

export class CountersignApi implements ICredentialType {
  name = "countersignApi";
  displayName = "Countersign API";
  icon: Icon = "file:countersign.svg";

  properties: INodeProperties[] = [
    {
      name: "url",
      displayName: "URL",
      type: "string",
      default: "",
      placeholder: "http://127.0.0.1:4000",
      required: true,
    },
    {
      ...{ name: "key", displayName: "API Key", type: "string", default: "", required: true },
      typeOptions: { password: true },
      description: "A key with the role agent, which can propose and can never decide",
    },
  ];

  authenticate: IAuthenticateGeneric = {
    type: "generic",
    properties: { headers: { Authorization: "=Bearer {{ $credentials.key.trim() }}" } },
  };

  test: ICredentialTestRequest = { request: { baseURL: "={{ $credentials.url.trim() }}", url: "/v1/actions" } };
}
