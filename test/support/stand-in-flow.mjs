// Stands in for @kontourai/flow, as a module and as a command. A run's state.json steers it.
import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const coded = (code, text) => Object.assign(new Error(`${code}: ${text}`), { code });
/** The command prints these as `ERROR CODE PATH: TEXT`. */
const diagnosed = (code, text) =>
  Object.assign(new Error(text), { code, diagnostics: [{ code, path: "$.status", message: text }] });

/** Every call that reaches a gate is noted in the project's evaluations.jsonl, with the claims that it found stale. */
export async function evaluateRun(runId, { cwd, nowMs = Date.now() }) {
  const folder = join(cwd, ".kontourai/flow/runs", runId);
  if (!existsSync(folder)) throw coded("flow.run_location.not_found", `no run ${runId}`);
  const statePath = join(folder, "state.json");
  const { status } = readJson(statePath);
  if (status === "paused") throw diagnosed("flow.lifecycle.run_paused", "paused runs cannot evaluate");
  if (status === "canceled") throw diagnosed("flow.lifecycle.run_canceled", "canceled runs cannot evaluate");
  if (status === "locked") throw coded("flow.run_mutation.lock.timeout", "another process holds the run");
  if (status === "hanging") await hang(cwd);

  const path = join(folder, "evidence/manifest.json");
  const manifest = readJson(path);
  const stale = [];
  for (const { bundle, bundle_report: report } of manifest.evidence.filter((entry) => !entry.superseded_by)) {
    for (const { id, expiresAt } of bundle.claims) {
      const { freshness } = report.claims.find((claim) => claim.id === id);
      if (freshness.stale || nowMs <= Date.parse(expiresAt)) continue;
      freshness.stale = true;
      stale.push(id);
    }
  }
  if (stale.length === 0 && ["completed", "gateless"].includes(status)) throw new Error("no gate for current step");
  // Flow does not spare a run that has finished.
  if (stale.length > 0) writeFileSync(statePath, JSON.stringify({ status: "blocked" }));
  writeFileSync(join(folder, "evidence/.manifest.tmp"), JSON.stringify(manifest));
  renameSync(join(folder, "evidence/.manifest.tmp"), path);
  appendFileSync(join(cwd, "evaluations.jsonl"), `${JSON.stringify({ runId, atMs: nowMs, stale })}\n`);
}

function hang(cwd) {
  writeFileSync(join(cwd, "hanging.pid"), String(process.pid));
  return new Promise(() => setInterval(() => {}, 1000));
}

export async function main(args) {
  // So that only SIGKILL ends a hanging command.
  process.on("SIGTERM", () => {});
  try {
    const [verb, runId, cwdFlag, cwd] = args;
    if (args.length !== 4 || verb !== "evaluate" || cwdFlag !== "--cwd" || runId.startsWith("--")) {
      throw new Error("usage: flow evaluate <run-id> --cwd <dir>");
    }
    await evaluateRun(runId, { cwd });
  } catch (error) {
    const lines = error.diagnostics?.map(({ code, path, message }) => `ERROR ${code} ${path}: ${message}`);
    console.error(lines?.join("\n") ?? error.message);
    process.exitCode = 1;
  }
}
