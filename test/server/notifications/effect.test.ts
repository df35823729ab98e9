import { expect, test } from "vitest";
import { summarizeEffect } from "../../../server/notifications/email/effect.js";

const summarizeView = (view, overrides = {}) =>
  summarizeEffect({ args: {}, hidden: [], display: { view }, ...overrides });
const listLines = (view, overrides = {}) =>
  summarizeView(view, overrides).sections.flatMap(({ rows }) => rows.map((row) => row.join(": ")));

test("each kind of effect is formatted as text", () => {
  const purchase = { kind: "purchase", items: [{ name: "Desk", amount: 120050 }], total: 120050, seller: "Acme" };
  expect(listLines({ ...purchase, currency: "usd" })).toEqual([
    "items: 1 × Desk: 1,200.50 USD",
    "total: 1,200.50 USD",
    "seller: Acme",
  ]);
  expect(listLines({ ...purchase, currency: "jpy" })).toContain("total: 120,050 JPY");
  expect(listLines({ ...purchase, currency: "isk", decimals: 2 })).toContain("total: 1,200.50 ISK");
  const records = [{ id: "7", fields: [{ name: "plan", old: null, new: "null" }] }];
  expect(listLines({ kind: "change", of: "users", records })).toEqual(['users 7: plan: null → "null"']);
  const related = [{ of: "orders", count: 3, effect: "deleted" }];
  expect(listLines({ kind: "deletion", of: "users", ids: ["1", "2"], related })).toEqual([
    "delete 2 from users: 1, 2",
    "related: 3 in orders: deleted",
  ]);
});

test("a display hides no argument and no live fact, and no row is duplicated", () => {
  const view = { kind: "message", from: "a@example.com", to: ["b@example.com"] };
  const args = { from: "a@example.com", to: ["b@example.com", "c@example.com"], bcc: [] };
  expect(listLines(view, { args, preview: 5 })).toEqual([
    ...["from: a@example.com", "to: b@example.com"],
    ...["to: b@example.com, c@example.com", "bcc: []", "preview: 5"],
  ]);
  expect(summarizeView(view, { args }).omissionReason).toBeUndefined();
  expect(summarizeView({ ...view, attachments: [{ name: "a", size: 1, sha256: "0" }] }).omissionReason).toMatch(
    /attachments/,
  );
});
