// Builds dist/ from nothing, so that the output of a removed source file is never tested or packed.
import { spawnSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync } from "node:fs";

rmSync("dist", { recursive: true, force: true });
for (const command of ["tsc", "vite build ui/console --logLevel warn"]) {
  const { status } = spawnSync(command, { stdio: "inherit", shell: true });
  if (status !== 0) process.exit(status ?? 1);
}
chmodSync(JSON.parse(readFileSync("package.json", "utf8")).bin.tocsin, 0o755);
