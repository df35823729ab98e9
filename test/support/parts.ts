import { composeService } from "../../server/service.js";

/** Creates a service whose `parts` are those of the composition root. */
export async function createServiceWithParts(options) {
  const { service, parts } = await composeService(options);
  return Object.assign(service, { parts });
}
