import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";

const KEPT_LINES = 20;

/** A loopback port that nothing listens on. */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Starts a server and resolves at its first line that matches `ready`. If it ends first, the error has its output. */
export async function startServerProcess(command, args, ready, spawnOptions = {}) {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], ...spawnOptions });
  const closed = new Promise((resolve) => child.once("close", resolve));
  const abandon = () => child.kill("SIGKILL");
  process.once("exit", abandon);
  closed.then(() => process.off("exit", abandon));

  const lines = [];
  const readyLine = await new Promise((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        if (lines.push(line) > KEPT_LINES) lines.shift();
        if (ready.test(line)) resolve(line);
      });
    }
    child.once("error", reject);
    closed.then(() => reject(new Error(`${command} ended before it was ready:\n${lines.join("\n")}`)));
  });
  async function stop(signal = "SIGTERM") {
    child.kill(signal);
    await closed;
  }
  return { pid: child.pid, readyLine, stop };
}
