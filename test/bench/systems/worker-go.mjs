import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { inCheckout, openWithWorker } from "../conformance-worker.mjs";

export function open(folder, options) {
  const binary = join(folder, "worker");
  const source = inCheckout("test/clients/workers/go/main.go");
  // A file that is named outright is built within the module of the working directory.
  execFileSync("go", ["build", "-o", binary, source], { cwd: inCheckout("client/go"), stdio: "inherit" });
  return openWithWorker(folder, options, [binary]);
}
