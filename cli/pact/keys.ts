import type { Command } from "commander";
import { invalid } from "../../core/errors.js";
import { type ConnectionOptions, clientCommand, withClient } from "../connection.js";
import { examples, flag } from "../flags.js";
import { readPages } from "../paging.js";
import { print, printTable, remark } from "../terminal.js";

/** Wider than a table pads a column by itself. */
const KEY_DIGITS = 64;

interface ListedSigner {
  readonly target: string;
  readonly mode: "live" | "test";
  readonly publicKey: string;
  readonly capabilities: readonly string[];
}

export function addKeygenCommand(parent: Command): void {
  parent
    .command("keygen")
    .summary("write a new key to a file (no server)")
    .description("Write a new Ed25519 key to a file that only you can read, and print its public key and account.")
    .argument("<file>", "a file that does not exist yet")
    .addOption(flag("--json", "print JSON"))
    .addHelpText("after", examples("tocsin pact keygen payroll.key"))
    .action(keygen);
}

export function addSignersCommand(parent: Command): void {
  clientCommand(parent, "signers")
    .summary("list the public keys, and what each signs for")
    .description("List the public keys of Pact targets, and the capabilities that each signs for.")
    .argument("[file]", "a jobs file, whose key files are read (default: what executors have told the sidecar)")
    .addHelpText("after", examples("tocsin pact signers", "tocsin pact signers jobs.yaml"))
    .action(listSigners);
}

async function keygen(path: string, { json }: { json?: boolean }): Promise<void> {
  if (path === "-" || path === "") throw invalid("a key is never printed; name a file for it");
  const { generateKeyFile } = await import("../../targets/pact/keys.js");
  let publicKey: string;
  try {
    publicKey = generateKeyFile(path);
  } catch (error) {
    throw invalid((error as { rawMessage: string }).rawMessage);
  }
  const account = `k:${publicKey}`;
  if (json) return print(JSON.stringify({ publicKey, account }));
  printTable([
    ["public key", publicKey],
    ["account", account],
  ]);
  remark(`Keep a copy of ${path} somewhere safe. No backup of Tocsin's holds it.`);
}

async function listSigners(path: string | undefined, options: ConnectionOptions): Promise<void> {
  const signers = await (path === undefined ? declaredSigners(options) : signersInFile(path));
  if (options.json) return print(JSON.stringify({ signers }));
  if (signers.length === 0) {
    return remark(path === undefined ? "No executor has declared a Pact target." : `${path} has no Pact targets.`);
  }
  printTable([
    ["TARGET", "MODE", "PUBLIC KEY".padEnd(KEY_DIGITS), "SIGNS FOR"],
    ...signers.map(({ target, mode, publicKey, capabilities }) => [target, mode, publicKey, capabilities.join(" ")]),
  ]);
}

async function declaredSigners(options: ConnectionOptions): Promise<ListedSigner[]> {
  const { items } = await withClient(options, (client, call) =>
    readPages(Number.POSITIVE_INFINITY, async (page) => {
      const { targets, nextPageToken } = await client.fires.listTargets(page, call);
      return { items: targets, nextPageToken };
    }),
  );
  return items.flatMap(({ name, pact }) =>
    (pact?.signers ?? []).map(({ publicKey, capabilities }) => ({
      target: name,
      mode: "live",
      publicKey,
      capabilities,
    })),
  );
}

async function signersInFile(path: string): Promise<ListedSigner[]> {
  const [{ readJobsFile }, { capabilityText }, { loadKeys }, { settingsOf }] = await Promise.all([
    import("../jobs-file/jobs-file.js"),
    import("../../targets/pact/describe.js"),
    import("../../targets/pact/keys.js"),
    import("../../targets/pact/settings.js"),
  ]);
  const signers: ListedSigner[] = [];
  for (const { name, withOptions } of (await readJobsFile(path)).pactTargets) {
    const keys = await withOptions("unread", (options) => loadKeys(settingsOf(name, options)));
    for (const mode of ["live", "test"] as const) {
      for (const { publicKey, capabilities } of keys[mode] ?? []) {
        signers.push({ target: name, mode, publicKey, capabilities: capabilities.map(capabilityText) });
      }
    }
  }
  return signers;
}
