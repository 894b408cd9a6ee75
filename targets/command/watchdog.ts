// Stops the commands of a worker that dies. Their fires are lost with it, and they would otherwise run on with no
// timeout, beside their jobs' next runs.
//
// A worker that gets SIGKILL can do nothing, so one small shell outside its process group does it. The worker writes it
// the list of running groups whenever that changes. When the worker ends, in whatever way, the system closes that pipe,
// and the shell stops the groups of the last list.

import { spawn } from "node:child_process";
import type { Socket } from "node:net";

/** How long a command has between SIGTERM and SIGKILL. */
export const KILL_AFTER_SECONDS = 5;

const SCRIPT = `
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit 0
for group in $groups; do kill -s TERM -- "-$group"; done
command -p sleep ${KILL_AFTER_SECONDS}
for group in $groups; do kill -s KILL -- "-$group"; done`;

class Watchdog {
  readonly #groups = new Set<number>();
  #pipe: Socket | undefined;

  /** Call it before a command starts, so that the command is not unwatched while the shell starts. */
  start(): void {
    if (this.#pipe) return;
    const shell = spawn("/bin/sh", ["-c", SCRIPT, "tocsin-watchdog"], {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    // The next command starts another.
    const forget = (): void => {
      this.#pipe = undefined;
    };
    shell.on("error", forget).on("exit", forget).unref();
    if (shell.pid === undefined) return;
    this.#pipe = (shell.stdin as Socket).on("error", () => {}).unref();
  }

  add(group: number): void {
    this.#groups.add(group);
    this.#send();
  }

  delete(group: number): void {
    this.#groups.delete(group);
    this.#send();
  }

  #send(): void {
    this.#pipe?.write(`${[...this.#groups].join(" ")}\n`);
  }
}

export const watchdog = new Watchdog();
