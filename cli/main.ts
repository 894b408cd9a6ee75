#!/usr/bin/env node
import type { Command } from "commander";
import { reportFailure } from "./failure.js";
import { createProgram } from "./program.js";

process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  // A reader such as `head` has seen enough.
  process.exit(error.code === "EPIPE" ? process.exitCode : reportFailure(error));
});
// With stderr gone there is nowhere left to report to.
process.stderr.on("error", () => {});
// Once a failure is reported, what follows from it adds nothing.
process.on("uncaughtException", (error) => process.exit(process.exitCode || reportFailure(error)));

let running: Command | undefined;
const args = process.argv.slice(2);
createProgram(args)
  .then((program) => {
    program.hook("preAction", (_, command) => {
      running = command;
    });
    return program.parseAsync(args, { from: "user" });
  })
  .catch((error: unknown) => {
    process.exitCode = reportFailure(error, running);
  });
