// Builds dist/ from nothing, so that the output of a removed source file is never tested or packed.
import { spawnSync } from "node:child_process";
import { chmodSync, readFileSync, realpathSync, rmSync } from "node:fs";

// .ci/run builds once and then names its clone here, because its steps use dist/ side by side.
const { ALREADY_BUILT } = process.env;
if (ALREADY_BUILT && realpathSync(ALREADY_BUILT) === realpathSync(".")) process.exit(0);

rmSync("dist", { recursive: true, force: true });
const COMMANDS = [
  // This also writes the declarations of core/ and gen/, which the next command replaces.
  "tsc --project ui/react/tsconfig.build.json",
  "tsc",
  "vite build ui/react --logLevel warn",
  "vite build ui/console --logLevel warn",
];
for (const command of COMMANDS) {
  const { status } = spawnSync(command, { stdio: "inherit", shell: true });
  if (status !== 0) process.exit(status ?? 1);
}
chmodSync(JSON.parse(readFileSync("package.json", "utf8")).bin.tocsin, 0o755);
