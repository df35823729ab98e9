import { afterAll, expect, test } from "vitest";
import { startInbox } from "../support/smtp.js";
import { expectAccessible, expectText, getButton, PREFIX, startInspector } from "./support.js";

const inbox = await startInbox();
afterAll(() => inbox.close());
const email = { smtp: inbox.url, from: "approvals@example.com" };
const { open, service } = await startInspector((publicUrl) => ({ publicUrl, email, identity: undefined }));
const password = "correct horse battery";

async function signIn(page, address: string) {
  await page.getByLabel("Email").fill(address);
  await page.getByLabel("Password").fill(password);
  await getButton(page, "Sign in").click();
}

async function waitForLink(subject: string) {
  const findMessage = () => inbox.messages.find((message) => message.subject.includes(subject));
  await expect.poll(findMessage).toBeDefined();
  return /http\S+#set-password=[\w-]+/.exec(findMessage().text)[0];
}

test("an invited person chooses a password, and can request a reset", async () => {
  await service.users.create({ email: "root@example.com", roles: ["admin"], password });
  const admin = await open(undefined, "/people");
  await signIn(admin, "root@example.com");
  await getButton(admin, "Add a person").click();
  await admin.keyboard.type("ana@example.com\n");
  await expectText(admin.getByRole("status"), "will get a link");

  const page = await open(undefined, await waitForLink("Choose your password"));
  await expectText(page.locator("main"), "12 to 128 characters");
  await page.getByLabel("New password").fill(password);
  await getButton(page, "Set password").click();
  await expectText(page.getByRole("alert"), "Your password is set");
  await page.getByRole("link", { name: "Go to sign-in" }).click();
  await getButton(page, "Forgot your password?").click();
  await expectAccessible(page);
  await page.keyboard.type("ana@example.com\n");
  await waitForLink("Reset your password");
  await signIn(page, "ana@example.com");
  await page.getByRole("heading", { name: "Inbox" }).waitFor();
});

test("with a path in publicUrl, signing in works at the URL of listen(), and explains itself at the root", async () => {
  await service.users.create({ email: "ben@example.com", roles: ["reviewer"], password });
  const { url } = await service.listen({ port: 0 });
  expect(new URL(url).pathname).toBe(PREFIX);
  const page = await open(undefined, new URL(url).origin);
  await signIn(page, "ben@example.com");
  await expectText(page.getByRole("alert"), "Open the service at its publicUrl");
  await page.goto(url);
  await page.getByRole("heading", { name: "Inbox" }).waitFor();
});
