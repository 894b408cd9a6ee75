import { once } from "node:events";
import { type IncomingMessage, type RequestOptions, request } from "node:http";
import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { DEFAULT_ADDRESS } from "../../core/address.js";
import { invalid, quote } from "../../core/errors.js";
import { formatDuration } from "../../core/schedule/duration.js";
import { formatListenAddress, type ListenAddress, parseListenAddress } from "../../host/inputs.js";
import { findOwnToken } from "../../host/own-token.js";
import { timeout } from "../connection.js";
import { CommandFailure, ExitCode } from "../failure.js";
import { examples, flag } from "../flags.js";
import { print } from "../terminal.js";

// It speaks plain HTTP and loads no client, since a probe runs every few seconds beside the server.

const DEFAULT_TIMEOUT_MS = 2000;
const LOOPBACK_FOR: Readonly<Record<string, string>> = { "0.0.0.0": "127.0.0.1", "::": "::1" };
const HEALTH_CHECK = {
  method: "POST",
  path: "/grpc.health.v1.Health/Check",
  headers: { "content-type": "application/json" },
};

interface HealthFlags {
  address: string;
  probeListen?: string;
  live?: boolean;
  timeout: number;
}

export function addHealthCommand(program: Command): void {
  program
    .command("health")
    .description("Ask whether a server is ready. Exits with 0 if it is, 1 if it is not, and 3 if nothing answers.")
    .addOption(flag("--probe-listen <address>", "the server's probe listener; needed if the API has tokens or TLS"))
    .addOption(flag("--address <address>", "else its API: HOST:PORT or unix:PATH").default(DEFAULT_ADDRESS))
    .addOption(flag("--live", "ask only whether it is alive"))
    .addOption(flag("--timeout <duration>", "how long to wait", timeout).default(DEFAULT_TIMEOUT_MS, "2s"))
    .addHelpText("after", examples("tocsin health", "tocsin health --probe-listen 127.0.0.1:7447 --live"))
    .action(async (flags: HealthFlags, command: Command) => {
      const isTyped = (name: string): boolean => command.getOptionValueSource(name) === "cli";
      const probes = isTyped("address") && !isTyped("probeListen") ? undefined : flags.probeListen;
      await (probes === undefined ? askApi(flags) : askProbes(probes, flags));
      print(flags.live ? "alive" : "ready");
    });
}

async function askProbes(target: string, { live, timeout }: HealthFlags): Promise<void> {
  const { status, body } = await ask(target, { path: live ? "/healthz" : "/readyz" }, timeout);
  if (status === 503) throw notReady(body.trim().slice(0, 200));
  if (status !== 200) throw strangeAnswer(target, status, "--probe-listen");
}

async function askApi({ address, live, timeout }: HealthFlags): Promise<void> {
  const own = findOwnToken(formatListenAddress(reachable(address)));
  const headers = { ...HEALTH_CHECK.headers, ...(own && { authorization: `Bearer ${own.token}` }) };
  const { status, body } = await ask(own?.address ?? address, { ...HEALTH_CHECK, headers }, timeout);
  if (status === 401) throw invalid(`${address} needs a token; give the server's --probe-listen instead`);
  const isServing = body.includes('"SERVING"');
  if (!isServing && !body.includes('"NOT_SERVING"')) throw strangeAnswer(address, status, "--listen");
  if (!isServing && !live) throw notReady("it is stopping, or its store cannot write");
}

async function ask(
  target: string,
  call: RequestOptions,
  timeoutMs: number,
): Promise<{ status?: number; body: string }> {
  const address = reachable(target);
  const to = address.kind === "unix" ? { socketPath: address.path } : { host: address.host, port: address.port };
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    const sent = request({ ...call, ...to, signal, agent: false }).end(call.method === "POST" ? "{}" : undefined);
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    return { status: response.statusCode, body: await text(response) };
  } catch (cause) {
    const reason = signal.aborted ? `waited ${formatDuration(timeoutMs)}` : (cause as NodeJS.ErrnoException).code;
    const remedy = "check that it runs; if it has TLS, give its --probe-listen";
    const message = `no server answers at ${formatListenAddress(address)} (${reason}); ${remedy}`;
    throw new CommandFailure(ExitCode.noServer, message, { cause });
  }
}

/** The server's own flag may be passed as it stands, though it names every interface. */
function reachable(target: string): ListenAddress {
  if (/^https:/i.test(target)) throw invalid(`${quote(target)} has TLS; give the server's --probe-listen instead`);
  const address = parseListenAddress(target.replace(/^http:\/\/(.*?)\/?$/i, "$1"));
  return address.kind === "tcp" && Object.hasOwn(LOOPBACK_FOR, address.host)
    ? { ...address, host: LOOPBACK_FOR[address.host] as string }
    : address;
}

function notReady(reason: string): CommandFailure {
  return new CommandFailure(ExitCode.failure, `not ready: ${reason}`);
}

function strangeAnswer(target: string, status: number | undefined, serveFlag: string): CommandFailure {
  const remedy = `check that it is the ${serveFlag} of a Tocsin server`;
  return new CommandFailure(ExitCode.failure, `${target} gave no health status (HTTP ${status}); ${remedy}`);
}
