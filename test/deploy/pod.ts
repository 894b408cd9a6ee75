import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { parseAllDocuments } from "yaml";
import { write } from "../support/flow-project.js";
import { probe } from "../support/probes.js";
import { freePort } from "../support/server-process.mjs";
import { scratch } from "../support/sidecar.js";
import { under } from "./image.js";

/** What a Service called tocsin adds to a pod that has not turned service links off. */
const SERVICE_LINKS = {
  TOCSIN_PORT: "tcp://127.0.0.1:1",
  TOCSIN_SERVICE_HOST: "127.0.0.1",
  TOCSIN_SERVICE_PORT: "1",
  TOCSIN_SERVICE_PORT_API: "1",
};

export const eventually = (read) => expect.poll(read, { timeout: 60_000, interval: 100 });

export function readManifest(name) {
  return parseAllDocuments(readFileSync(`deploy/kubernetes/${name}`, "utf8")).map((document) => document.toJS());
}

/** Stands in for the kubelet: a pod's paths lie under a temporary folder, and its ports are free ones on loopback. */
export async function createPod(image, { volumes = [] } = {}, secrets = {}) {
  const root = scratch();
  const ports = { 7446: await freePort(), 7447: await freePort() };
  const local = (text) =>
    under(root, text).replace(/(?:0\.0\.0\.0|127\.0\.0\.1):(744[67])\b/, (_, port) => `127.0.0.1:${ports[port]}`);

  function run(container) {
    for (const { name, mountPath } of container.volumeMounts ?? []) {
      mkdirSync(local(mountPath), { recursive: true });
      const secret = volumes.find((volume) => volume.name === name)?.secret;
      const files = secret ? Object.entries(secrets[secret.secretName]) : [];
      for (const [file, content] of files) write(join(local(mountPath), file), content);
    }
    const env = { PATH: `${image.root}/usr/local/bin:${dirname(process.execPath)}`, ...SERVICE_LINKS };
    if (container.image.startsWith("tocsin:")) {
      for (const [name, value] of Object.entries(image.env)) env[name] = local(value);
    }
    for (const { name, valueFrom } of container.env ?? []) {
      env[name] = secrets[valueFrom.secretKeyRef.name][valueFrom.secretKeyRef.key];
    }
    const line = [
      ...(container.command ?? image.entrypoint),
      ...(container.args ?? (container.command ? [] : image.cmd)),
    ];
    const [program, ...args] = line.map(local);
    const cwd = join(root, container.workingDir ?? "/");
    const child = spawn(program, args, { env, cwd, stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    child.stderr.on("data", (text) => {
      log += text;
    });
    const ended = once(child, "close").then(([code]) => code);
    const stop = (signal = "SIGTERM") => {
      child.kill(signal);
      return ended;
    };
    onTestFinished(() => stop("SIGKILL"));

    /** The status that one of the container's probes gets, or the log if nothing answers. */
    const statusOf = (name) => {
      const { path, port } = container[name].httpGet;
      const { containerPort } = container.ports.find((candidate) => candidate.name === port);
      return probe(`http://127.0.0.1:${ports[containerPort]}${path}`).then(
        ([status]) => status,
        () => log,
      );
    };
    async function passesProbes() {
      for (const name of ["startupProbe", "readinessProbe", "livenessProbe"]) {
        await eventually(() => statusOf(name)).toBe(200);
      }
    }
    return { ended, stop, statusOf, passesProbes, log: () => log };
  }

  return { local, ports, run };
}
