import { expect, test } from "vitest";
import { createHttpClient, PASSWORD, startWithAccounts } from "./support.js";

test("replicas share sessions, roles and the login rate limit", async () => {
  const first = await startWithAccounts();
  const replicas = [first.service, (await startWithAccounts({ stored: first.stored })).service];
  let turn = 0;
  const ana = createHttpClient((url, init) => replicas[turn++ % 2].app.request(url, init));
  const roles = async () => [(await ana.me()).body.roles, (await ana.me()).body.roles];

  await first.service.users.create({ email: "ana@example.com", roles: ["reviewer"], password: PASSWORD });
  const guesses = await Promise.all(Array.from({ length: 12 }, () => ana.signIn("ben@example.com")));
  expect(guesses.filter(({ status }) => status === 429)).toHaveLength(2);

  await ana.signIn("ana@example.com");
  expect(await roles()).toEqual([["reviewer"], ["reviewer"]]);
  await first.service.users.update("ana@example.com", { roles: [] });
  expect(await roles()).toEqual([[], []]);
});
