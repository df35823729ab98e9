import { expect, test } from "vitest";
import { startDemo } from "../../../server/demo/demo.js";

test.each([
  [{ PORT: "http" }, /PORT: /],
  [{ DEMO_SMTP_URL: "mail.example.com" }, /DEMO_SMTP_URL: expected a URL such as smtp:/],
  [{ DEMO_FROM: "Support" }, /DEMO_FROM: expected one address/],
  [{ DEMO_MODEL: "cohere:any" }, /DEMO_MODEL: .*npm install @langchain\/cohere/],
])("%j is refused by name", async (env, message) => {
  await expect(startDemo(env)).rejects.toThrow(message);
});
