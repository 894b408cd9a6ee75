import type { Command } from "commander";
import { duration, examples, flag, instant } from "./flags.js";

export interface ServeFlags {
  listen: string;
  store: string;
  manualClock?: number;
  minFireInterval?: number;
  retention?: number;
}

export function addServeCommand(program: Command): void {
  program
    .command("serve")
    .description("Run the sidecar.")
    .addOption(flag("--listen <address>", "HOST:PORT or unix:PATH").default("127.0.0.1:7446"))
    .addOption(flag("--store <location>", 'a directory, or "memory" to keep nothing').default(".tocsin"))
    .addOption(flag("--manual-clock <instant>", "for tests: time starts here and moves only by Tick", instant))
    .addOption(
      flag(
        "--min-fire-interval <span>",
        "skip a deadline that comes due this soon after its claim last fired; that can drop a claim's last expiry (default: off)",
        duration,
      ),
    )
    .addOption(
      flag("--retention <span>", "how long finished fires are kept, and not fired again (default: 7d)", duration),
    )
    .addHelpText(
      "after",
      examples("tocsin serve", "tocsin serve --listen unix:/run/tocsin.sock --store /var/lib/tocsin --retention 30d"),
    )
    .action(async (flags: ServeFlags) => (await import("./serve/run.js")).serve(flags));
}
