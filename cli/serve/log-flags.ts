import type { Command } from "commander";
import { flag, oneOf } from "../flags.js";

export interface LogFlags {
  logFormat?: "json" | "pretty";
  logLevel?: "info" | "warn" | "error";
}

export function addLogFlags(command: Command): void {
  const formats = oneOf({ json: "json", pretty: "pretty" });
  const levels = oneOf({ info: "info", warn: "warn", error: "error" });
  const options = [
    flag("--log-format <format>", "json or pretty (default: pretty on a terminal, else json)", formats),
    flag("--log-level <level>", "the least that is logged: info, warn or error (default: info)", levels),
  ];
  for (const option of options) command.addOption(option.helpGroup("Log options:"));
}
