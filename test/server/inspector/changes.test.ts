import { expect, onTestFinished, test } from "vitest";
import { createSampleActions, samples } from "../../browser/samples.js";
import { createEmbeddedDatabase } from "../../support/database.js";
import { startService } from "../../support/service.js";

/** Returns the list to which each message's `requestIds` is appended. */
async function openStream(service, userId: string) {
  const response = await service.app.request("/v1/changes/stream?wait=60", {
    headers: { authorization: `Bearer ${userId}` },
  });
  const messages = [];
  const controller = new AbortController();
  onTestFinished(() => controller.abort());
  const sink = new WritableStream({
    write: (text) =>
      void messages.push(...[...text.matchAll(/^data: (.*)/gm)].map(([, data]) => JSON.parse(data).requestIds)),
  });
  response.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(sink, { signal: controller.signal })
    .catch(() => {});
  await expect.poll(() => messages).toEqual([null]);
  return messages;
}

test.for(["Postgres", "embedded"])(
  "the stream names a changed request only to those who may see it: %s",
  async (kind) => {
    const stored = kind === "embedded" ? { stored: createEmbeddedDatabase() } : {};
    const { service, post } = await startService({ actions: createSampleActions(), ...stored });
    const [ana, fay, admin, stranger] = await Promise.all(
      ["ana", "fay", "admin", "stranger"].map((id) => openStream(service, id)),
    );
    const { id } = (await post("bot", "/v1/requests", { action: "refund", args: samples.refund })).body;
    await expect
      .poll(() => [ana, admin])
      .toEqual([
        [null, [id]],
        [null, [id]],
      ]);
    expect(fay).toEqual([null]);

    await post("admin", `/v1/requests/${id}/reassign`, { roles: ["finance"] });
    await expect.poll(() => [ana.at(-1), fay.at(-1)]).toEqual([null, [id]]);
    expect(stranger).toEqual([null]);
  },
);
