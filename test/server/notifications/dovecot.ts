// A real IMAP server on loopback.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ImapFlow } from "imapflow";
import { vi } from "vitest";
import { findFreePort, getUnprivilegedUser } from "../../support/cluster.js";
import { findProgram } from "../../support/programs.js";

export async function startDovecot({ password = "p@ss" } = {}) {
  const directory = mkdtempSync(join(tmpdir(), "dovecot-"));
  const owner = getUnprivilegedUser();
  if (owner) chownSync(directory, owner.uid, owner.gid);
  const [user, group] = ["-un", "-gn"].map((flag) => execFileSync("id", [flag], { ...owner, encoding: "utf8" }).trim());
  const port = await findFreePort();
  const settings = `
    protocols = imap
    listen = 127.0.0.1
    base_dir = ${directory}/run
    state_dir = ${directory}/state
    log_path = ${directory}/log
    mail_location = maildir:${directory}/mail
    ssl = no
    auth_mechanisms = plain xoauth2
    auth_failure_delay = 0
    first_valid_uid = 1
    default_login_user = ${user}
    default_internal_user = ${user}
    default_internal_group = ${group}
    passdb {\n driver = static\n args = password=${password}\n }
    userdb {\n driver = static\n args = uid=${user} gid=${group} home=${directory}\n }
    service anvil {\n chroot =\n unix_listener anvil-auth-penalty {\n mode = 0\n }\n }
    service imap-login {\n chroot =\n inet_listener imap {\n port = ${port}\n }\n }
  `;
  writeFileSync(join(directory, "dovecot.conf"), settings);
  // It runs until our end of its stdin closes, so that it does not outlive a killed test run.
  const script = '"$0" -F -c "$1" & read _; kill $!; wait';
  const server = spawn("sh", ["-c", script, findProgram("dovecot")!, join(directory, "dovecot.conf")], {
    ...owner,
    stdio: ["pipe", "ignore", "inherit"],
  });
  const connect = async () => {
    const auth = { user: "approvals@example.com", pass: password };
    const client = new ImapFlow({ host: "127.0.0.1", port, secure: false, auth, logger: false }).on("error", () => {});
    await client.connect();
    return client;
  };
  const client = await vi.waitFor(connect, { timeout: 30_000 });
  return {
    url: `imap://approvals%40example.com:${encodeURIComponent(password)}@127.0.0.1:${port}`,
    client,
    deliver: (raw: Buffer | string, mailbox = "INBOX") => client.append(mailbox, raw),
    async close() {
      client.close();
      server.stdin.end();
      await once(server, "exit");
      rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
