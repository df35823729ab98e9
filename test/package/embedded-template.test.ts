// Runs the built files, as only the build has the template.
import { expect, onTestFinished, test } from "vitest";
import { openEmbedded } from "../../dist/server/store/embedded/open.js";
import { readTemplate } from "../../dist/server/store/embedded/template.js";
import { createTempDirectory } from "../support/database.js";

test("a database that is created from the template syncs its commits, and keeps them when reopened", async () => {
  expect((await readTemplate()).size).toBeGreaterThan(0);
  const options = { directory: createTempDirectory(), schema: "public" };
  const created = await openEmbedded(options);
  expect(await created.query("show fsync")).toEqual([{ fsync: "on" }]);
  await created.script("create table items (id integer); insert into items values (1)");
  await created.close();
  const reopened = await openEmbedded(options);
  onTestFinished(reopened.close);
  expect(await reopened.query("select id from items")).toEqual([{ id: 1 }]);
});
