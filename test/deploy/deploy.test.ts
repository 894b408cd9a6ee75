import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { VERSION } from "../../server/version.js";
import { evidence, flowProject, write } from "../support/flow-project.js";
import { startPostgres } from "../support/postgres.mjs";
import { probe, samplesOf } from "../support/probes.js";
import { FULL_TOKEN, pem, pemPath, READ_TOKEN } from "../support/secrets.js";
import { buildImage } from "./image.js";
import { createPod, eventually, readManifest } from "./pod.js";

const ALERTS = "deploy/prometheus/alerts.yaml";
const folder = mkdtempSync(join(tmpdir(), "tocsin-image-"));
let image: ReturnType<typeof buildImage>;
beforeAll(() => {
  image = buildImage(folder);
  // What runs below must not lean on the build stage.
  rmSync(join(folder, "build"), { recursive: true });
});
afterAll(() => rmSync(folder, { recursive: true }));

const scrape = async (pod, port = 7447) => (await probe(`http://127.0.0.1:${pod.ports[port]}/metrics`))[1];
const execIn = (pod, ...command) => pod.run({ image: "tocsin:", command }).ended;

function expiredBundle(pod) {
  write(pod.local("/app/bundle.json"), { source: "s", claims: [{ id: "c", expiresAt: "2020-01-01T00:00:00Z" }] });
  return "/app/bundle.json";
}

async function runImage() {
  const pod = await createPod(image);
  // Its default port may be taken on this machine.
  const server = pod.run({ image: "tocsin:", args: [...image.cmd, "--listen=127.0.0.1:7446"] });
  await eventually(() => execIn(pod, ...image.healthcheck)).toBe(0);
  return { pod, server };
}

test("the image serves, passes its health check and stops cleanly, with no build tools and not as root", async () => {
  const { pod, server } = await runImage();
  expect(existsSync(pod.local("/var/lib/tocsin/store/CURRENT"))).toBe(true);
  expect(await server.stop()).toBe(0);
  expect(await execIn(pod, ...image.healthcheck)).toBe(3);
  expect(image.user).toMatch(/^[1-9]\d*:[1-9]\d*$/);
  expect(existsSync(join(image.root, "opt/tocsin/node_modules/typescript"))).toBe(false);
});

test("the sidecar wakes a Flow run, and keeps what it knows across a restart", async () => {
  const { metadata, spec } = readManifest("sidecar.yaml")[0].spec.template;
  const pod = await createPod(image, spec);
  const project = flowProject();
  symlinkSync(project.cwd, pod.local("/app"));
  symlinkSync(join(image.root, "usr/local/bin/tocsin"), pod.local("/app/node_modules/.bin/tocsin"));
  const [container] = spec.initContainers;
  expect(container.image).toBe(`tocsin:${VERSION}`);

  const sidecar = pod.run(container);
  await sidecar.passesProbes();
  const flow = pod.run(spec.containers[0]);
  project.putRun("r1", [evidence("ev1", { scan: Date.now() + 500, licence: Date.now() + 86_400_000 })]);
  await eventually(flow.log).toContain('"msg":"evaluated"');
  expect(project.evaluations()).toMatchObject([{ runId: "r1" }]);
  expect([await flow.stop(), await sidecar.stop()]).toEqual([0, 0]);

  await pod.run(container).passesProbes();
  const samples = samplesOf(await scrape(pod, metadata.annotations["prometheus.io/port"]));
  expect(samples).toMatchObject({ tocsin_pending_deadlines: 1, tocsin_oldest_unfinished_fire_age_seconds: 0 });
  expect(samples).toMatchObject({ 'tocsin_fires_made_total{topic="deadlines"}': 0 });
});

test("the replicas share a database behind tokens and TLS, and are alive but not ready without it", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const { replicas, template } = readManifest("replicas.yaml")[0].spec;
  const [container] = template.spec.containers;
  expect(container.image).toBe(`tocsin:${VERSION}`);
  // A secret that was made from a file ends in a newline.
  const secrets = {
    "tocsin-store": { url: `${postgres.url}\n` },
    "tocsin-tokens": { full: `${FULL_TOKEN}\n`, read: `${READ_TOKEN}\n` },
    "tocsin-tls": { "tls.crt": pem("server.crt"), "tls.key": pem("server.key") },
  };
  const pods = await Promise.all(Array.from({ length: replicas }, () => createPod(image, template.spec, secrets)));
  const servers = pods.map((pod) => pod.run(container));
  for (const server of servers) await server.passesProbes();

  const [first, second] = pods;
  cpSync(pemPath("ca.crt"), first.local("/etc/ca.crt"));
  const arm = ["tocsin", "arm", expiredBundle(first), "--address=https://127.0.0.1:7446", "--tls-ca=/etc/ca.crt"];
  const reader = first.run({ image: "tocsin:", command: [...arm, "--token-file=/etc/tocsin/tokens/read"] });
  await reader.ended;
  expect(reader.log()).toContain("a read token cannot call Arm");
  expect(await execIn(first, ...arm, "--token-file=/etc/tocsin/tokens/full")).toBe(0);
  const waiting = { 'tocsin_fires{topic="deadlines",state="waiting"}': 1 };
  await eventually(async () => samplesOf(await scrape(second))).toMatchObject(waiting);
  expect(samplesOf(await scrape(first)).tocsin_store_sync_seconds_count).toBeGreaterThan(0);

  await postgres.stop();
  await eventually(() => servers[1].statusOf("readinessProbe")).toBe(503);
  expect(await servers[1].statusOf("livenessProbe")).toBe(200);
  expect(samplesOf(await scrape(second))).toMatchObject({ tocsin_store_writable: 0 });
  await postgres.start();
  for (const server of servers) await server.passesProbes();
  expect(await Promise.all(servers.map((server) => server.stop()))).toEqual(servers.map(() => 0));
});

test("every metric of the alert rules exists, and the manual has every metric and alert", async () => {
  const { pod } = await runImage();
  const text = await scrape(pod);
  const { rules } = parse(readFileSync(ALERTS, "utf8")).groups[0];
  const served = Object.keys(samplesOf(text)).map((series) => series.split("{")[0]);
  expect(served).toEqual(expect.arrayContaining(rules.flatMap(({ expr }) => expr.match(/tocsin_\w+/g))));

  const manual = readFileSync("docs/operations.md", "utf8");
  const names = [...text.match(/(?<=^# TYPE )tocsin_\w+/gm), ...rules.map(({ alert }) => alert)];
  expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  // The names of Node's own metrics are prom-client's, and do not all pass.
  execFileSync("promtool", ["check", "metrics"], { input: `${text.match(/^(# \w+ )?tocsin_.*/gm).join("\n")}\n` });
});

test("promtool takes the rules, and each fires for its fault alone", () => {
  const promtool = (...args) => execFileSync("promtool", args, { encoding: "utf8" });
  expect(promtool("check", "rules", ALERTS)).toContain("SUCCESS: 10 rules");
  expect(promtool("test", "rules", "test/deploy/alert-cases.yaml")).toContain("SUCCESS");
});
