import type { Command } from "commander";
import { DEFAULT_ADDRESS, joinHostPort, splitAddress } from "../../core/address.js";
import { invalid, quote } from "../../core/errors.js";
import { findOwnToken, signInLink } from "../../host/own-token.js";
import { examples, flag } from "../flags.js";
import { print } from "../terminal.js";

export function addConsoleCommand(program: Command): void {
  program
    .command("console")
    .description("Print the link to the web console. It signs you in, if the sidecar has made a token of its own.")
    .addOption(flag("--address <address>", "the server: HOST:PORT or https://HOST:PORT").default(DEFAULT_ADDRESS))
    .addHelpText("after", examples("tocsin console", 'xdg-open "$(tocsin console)"'))
    .action(({ address }: { address: string }) => {
      const own = findOwnToken(address);
      const parts = splitAddress(own?.address ?? address);
      if (parts?.kind !== "tcp") throw invalid(`--address: a browser cannot open ${quote(address)}; use HOST:PORT`);
      const url = `${parts.scheme ?? "http"}://${joinHostPort(parts.host, parts.port)}/`;
      print(own ? signInLink(url, own.token) : url);
    });
}
