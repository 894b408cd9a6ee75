import { mkdirSync, mkdtempSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { scratch, startSidecar } from "./sidecar.js";

export const FULL_TOKEN = "full-s3cret";
export const READ_TOKEN = "read-s3cret";

export const pemPath = (name) => fileURLToPath(new URL(`certificates/${name}`, import.meta.url));
export const pem = (name) => readFileSync(pemPath(name), "utf8");

export const TLS_FLAGS = ["--tls-cert", pemPath("server.crt"), "--tls-key", pemPath("server.key")];
export const MUTUAL_TLS_FLAGS = [...TLS_FLAGS, "--tls-client-ca", pemPath("ca.crt")];

/** A folder laid out like a mounted Kubernetes Secret. `swap` replaces all its files at once, as the kubelet does. */
export function mountSecret(files) {
  const folder = join(scratch(), "secret");
  mkdirSync(folder);
  const swap = (next) => {
    const version = mkdtempSync(join(folder, "..version"));
    for (const [name, content] of Object.entries(next)) writeFileSync(join(version, name), content);
    symlinkSync(version, join(folder, "..next"));
    renameSync(join(folder, "..next"), join(folder, "..data"));
  };
  swap(files);
  for (const name of Object.keys(files)) symlinkSync(join("..data", name), join(folder, name));
  return { path: (name) => join(folder, name), swap };
}

/** A sidecar that takes FULL_TOKEN and READ_TOKEN. `rotate` resolves once it has seen the new state of its files. */
export async function startSecuredSidecar({ flags = [], ...options } = {}) {
  const secret = mountSecret({ full: FULL_TOKEN, read: READ_TOKEN });
  const sidecar = await startSidecar({
    store: "memory",
    flags: ["--token-file", secret.path("full"), "--read-token-file", secret.path("read"), ...flags],
    ...options,
  });
  const rotate = (files) => {
    const seen = new Set(sidecar.log);
    secret.swap(files);
    return sidecar.logged((record) => !seen.has(record) && record.msg.startsWith("tokens "));
  };
  return { ...sidecar, rotate };
}
