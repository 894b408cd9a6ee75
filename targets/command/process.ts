// Runs one command in a process group of its own.
//
// What Node calls a pipe is a socket, which Linux cannot open by name, so `echo done > /dev/stderr` would fail. A small
// shell script therefore puts real pipes around the command, with one for both kinds of output, which keeps their order.
// When the command exits, the script writes a random marker and the exit code into that pipe. So all of the command's
// output has been read when the marker is, and a background process that keeps the pipe open does not hold the fire.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Output } from "./output.js";
import { KILL_AFTER_SECONDS, watchdog } from "./watchdog.js";

const MARKER_START = "\x01";
const CODE_DIGITS = 3;
const POLL_MS = 20;
/** The pause between reads of a background process's output, which no timeout would ever end. */
const BACKGROUND_PACE_MS = 50;

/** Its own processes outlast SIGTERM, so that the command can still write while it cleans up. */
const scriptFor = (marker: string): string => `
trap : TERM
command -p cat |
  { trap : TERM; (exec "$@" 2>&1); printf '%s%0${CODE_DIGITS}d' '${marker}' "$?"; } |
  { trap '' TERM; command -p cat; }`;

interface ProcessOptions {
  argv: readonly string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  input: string;
  output: Output;
}

export interface RunningProcess {
  /** The exit code, or 128 and the number of the signal that ended it. After `stop`, it waits for the whole group. */
  readonly ended: Promise<number>;
  /** Sends the group SIGTERM, and SIGKILL if any of it outlasts the grace. */
  stop(): void;
}

export function startProcess({ argv, cwd, env, input, output }: ProcessOptions): RunningProcess {
  const marker = MARKER_START + randomUUID();
  watchdog.start();
  const child = spawn("/bin/sh", ["-c", scriptFor(marker), "tocsin", ...argv], {
    cwd,
    env,
    detached: true,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const group = child.pid;
  if (group === undefined) {
    const ended = new Promise<number>((_, reject) => {
      child.on("error", ({ code }: NodeJS.ErrnoException) => {
        reject(new Error(`the command could not be started in ${cwd} (${code})`));
      });
    });
    return { ended, stop() {} };
  }
  watchdog.add(group);
  // The command need not read its input.
  child.stdin.on("error", () => {});
  child.stdin.end(input);

  const stdout = child.stdout as Socket;
  let stopping: Promise<void> | undefined;
  let exit = (_code: number): void => {};
  const exited = new Promise<number>((resolve) => {
    exit = resolve;
  });
  readOutput(stdout, marker, output, exit);
  // No marker comes if the script itself is killed.
  child.on("close", (code, signal) => exit(signal ? 128 + constants.signals[signal] : code || 1));

  const ended = exited.then(async (code) => {
    await stopping;
    watchdog.delete(group);
    child.stdin.destroy();
    child.unref();
    if (!stdout.destroyed) stdout.unref();
    return code;
  });
  return {
    ended,
    stop() {
      stopping ??= endGroup(group);
    },
  };
}

function readOutput(stdout: Socket, marker: string, output: Output, onExit: (code: number) => void): void {
  const trailerLength = marker.length + CODE_DIGITS;
  let heldBack = "";
  let exited = false;

  function scan(text: string): void {
    const at = text.indexOf(marker);
    if (at >= 0 && at + trailerLength <= text.length) {
      exited = true;
      heldBack = "";
      output.write(text.slice(0, at));
      output.flush();
      onExit(Number(text.slice(at + marker.length, at + trailerLength)));
      output.write(text.slice(at + trailerLength));
      return;
    }
    // The end of the text may be the start of the marker.
    const start = text.lastIndexOf(MARKER_START);
    const cut = start >= 0 && text.length - start < trailerLength ? start : text.length;
    heldBack = text.slice(cut);
    output.write(text.slice(0, cut));
  }

  stdout.setEncoding("utf8");
  stdout.on("error", () => {});
  stdout.on("data", (text: string) => {
    const inBackground = exited;
    if (inBackground) output.write(text);
    else scan(heldBack + text);
    // One read for each turn of the event loop, however fast the command writes.
    stdout.pause();
    if (inBackground) setTimeout(() => stdout.resume(), BACKGROUND_PACE_MS).unref();
    else setImmediate(() => stdout.resume());
  });
  stdout.on("end", () => {
    output.write(heldBack);
    output.flush();
  });
}

async function endGroup(group: number): Promise<void> {
  const killAtMs = performance.now() + KILL_AFTER_SECONDS * 1000;
  signalGroup(group, "SIGTERM");
  while (performance.now() < killAtMs) {
    await sleep(POLL_MS);
    if (!signalGroup(group, 0)) return;
  }
  signalGroup(group, "SIGKILL");
}

/** Whether any process was there to get it. */
function signalGroup(group: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, signal);
  } catch {
    return false;
  }
}
