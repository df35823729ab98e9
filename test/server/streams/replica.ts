// A replica whose graph emits 20 chunks, and then hangs. It prints its URL.
import { createService } from "countersign/server";
import { createUserDirectory } from "../../support/people.js";
import { createCounterGraph } from "./graphs.js";

const service = await createService({
  ...JSON.parse(process.argv[2]),
  graphs: { counter: createCounterGraph((index) => index === 19 && new Promise(() => {})) },
  identity: createUserDirectory().identity,
});
console.log((await service.listen({ port: 0 })).url);
