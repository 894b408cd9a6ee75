// Process 1 adopts every process whose parent has ended, and must wait for each, or it stays as a zombie. Node waits
// only for the children that it started. A shell waits for any, so a Tocsin that finds itself to be process 1 starts
// again as the child of a small shell script, which passes signals on and exits as Tocsin does.
//
// Node 22.15 and later can replace themselves with that shell. An older one has to stay as process 1, so it starts the
// shell as a subreaper, which adopts orphans in place of process 1. That takes a system call, which Perl can make.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { constants } from "node:os";

const SHELL = "/bin/sh";
const PASSED_SIGNALS = ["TERM", "INT", "HUP", "USR2"] as const;
const PRCTL_SYSCALLS: Partial<Record<NodeJS.Architecture, number>> = { x64: 157, arm64: 167, arm: 172 };
const PR_SET_CHILD_SUBREAPER = 36;

/** A trapped signal ends a `wait` early, with a code over 128. */
const SCRIPT = `
exec 3<&0
"$@" <&3 3<&- &
child=$!
for name in ${PASSED_SIGNALS.join(" ")}; do trap "trapped=1; kill -s $name $child 2>/dev/null" "$name"; done
while trapped=; wait "$child"; code=$?; [ -n "$trapped" ] && [ "$code" -gt 128 ]; do :; done
exit "$code"`;

type Execve = (file: string, args: string[], env: NodeJS.ProcessEnv) => never;

/** Call it before anything is opened. In process 1 it runs the program again under an init, and never returns. */
export async function runUnderInit(): Promise<void> {
  // With no shell, no command can run either.
  if (process.pid !== 1 || !existsSync(SHELL)) return;
  const init = [SHELL, "-c", SCRIPT, "tocsin-init", process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  (process as { execve?: Execve }).execve?.(SHELL, init, process.env);

  const prctl = PRCTL_SYSCALLS[process.arch];
  if (prctl === undefined || !existsSync("/usr/bin/perl")) {
    const remedy = "use Node 22.15 or later, or an init such as docker run --init";
    process.emitWarning(`as process 1, this Node cannot reap what commands leave behind; ${remedy}`, "TocsinWarning");
    return;
  }
  const becomeSubreaper = `syscall(${prctl}, ${PR_SET_CHILD_SUBREAPER}, 1, 0, 0, 0); exec @ARGV`;
  const child = spawn("/usr/bin/perl", ["-e", becomeSubreaper, ...init], { stdio: "inherit" });
  for (const name of PASSED_SIGNALS) process.on(`SIG${name}`, () => child.kill(`SIG${name}`));
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  process.exit(code ?? 128 + constants.signals[signal]);
}
