import { copyFileSync, existsSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratch } from "./sidecar.js";

const iso = (ms) => new Date(ms).toISOString();

export function write(path, content, options = {}) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content), options);
}

/** A manifest entry. `expiries` maps claim ids to epoch milliseconds. */
export function evidence(id, expiries, { stale = false, ...more } = {}) {
  const ids = Object.keys(expiries);
  const bundle = {
    source: "ci:scanner",
    claims: ids.map((id) => ({ id, expiresAt: iso(expiries[id]) })),
    events: ids.map((claimId) => ({ claimId, status: "verified", createdAt: iso(0) })),
  };
  const report = { claims: ids.map((id) => ({ id, freshness: { stale } })) };
  return { id, kind: "trust.bundle", bundle, bundle_report: report, ...more };
}

/** A Flow project with the stand-in installed, as a package that can only be imported and as a command. */
export function flowProject() {
  const cwd = realpathSync(scratch());
  const flow = join(cwd, "node_modules/@kontourai/flow");
  const exports = { ".": { import: "./index.js" } };
  write(join(flow, "package.json"), { name: "@kontourai/flow", type: "module", exports });
  copyFileSync(new URL("stand-in-flow.mjs", import.meta.url), join(flow, "index.js"));
  const script = `#!${process.execPath}\nimport("../@kontourai/flow/index.js").then((flow) => flow.main(process.argv.slice(2)));`;
  write(join(cwd, "node_modules/.bin/flow"), script, { mode: 0o755 });

  const runs = join(cwd, ".kontourai/flow/runs");
  const manifestPath = (runId) => join(runs, runId, "evidence/manifest.json");
  const setStatus = (runId, status) => write(join(runs, runId, "state.json"), { status });
  return {
    cwd,
    runs,
    manifestPath,
    setStatus,
    statusOf: (runId) => JSON.parse(readFileSync(join(runs, runId, "state.json"), "utf8")).status,
    putRun(runId, entries = [], status = "active") {
      setStatus(runId, status);
      write(manifestPath(runId), { run_id: runId, definition_id: "release", evidence: entries });
    },
    evaluations() {
      const path = join(cwd, "evaluations.jsonl");
      const lines = existsSync(path) ? readFileSync(path, "utf8").trim().split("\n") : [];
      return lines.map((line) => JSON.parse(line));
    },
  };
}
