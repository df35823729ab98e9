import canonicalize from "canonicalize";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { toCanonicalJson } from "../../nodes/common/json.js";
import { serde } from "../../server/store/checkpointer/serde.js";

const seeded = { seed: 20270105, numRuns: 500 };

test("the canonical form is that of RFC 8785", async () => {
  const value = fc.jsonValue({ stringUnit: "binary" });
  await fc.assert(
    fc.property(value, (json) => void expect(toCanonicalJson(json)).toBe(canonicalize(json))),
    seeded,
  );
});

test("plain JSON with any keys survives a checkpoint round trip", async () => {
  const key = fc.constantFrom("lc", "~lc", "type", "id", "kwargs", "__proto__", "~__proto__", "a");
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(1, 2, "constructor", "undefined", '"lc":', null),
      fc.array(tie("value")),
      tie("object"),
    ),
    object: fc.array(fc.tuple(key, tie("value"))).map(Object.fromEntries),
  }));
  const comesBack = async (json) => {
    expect(JSON.stringify(await serde.loadsTyped(...(await serde.dumpsTyped(json))))).toBe(JSON.stringify(json));
  };
  await fc.assert(fc.asyncProperty(value, comesBack), seeded);
});
