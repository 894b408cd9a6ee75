import type { Command } from "commander";
import { invalid } from "../../core/errors.js";
import { examples, oneOf, typedFlag } from "../flags.js";
import { remark } from "../terminal.js";
import { nameOfFile, readTextFile } from "../text-file.js";
import { addZoneDataFlag } from "../zone-data-flag.js";

const MAX_FILE_BYTES = 8 * 1024 * 1024;
/** No line of a crontab starts like a manifest's keys, or like JSON. */
const MANIFEST = /^[ \t]*(?:(?:apiVersion|kind)[ \t]*:|\{)/m;

interface ImportOptions {
  format?: "user" | "system" | "kubernetes";
  user?: string;
}

export function addImportCommand(parent: Command): void {
  const formats = oneOf({ user: "user", system: "system", kubernetes: "kubernetes" });
  addZoneDataFlag(parent.command("import"))
    .summary("print a jobs file for a crontab or for Kubernetes CronJobs")
    .description("Print a jobs file for a crontab or for Kubernetes CronJobs, and name what cannot be carried over.")
    .argument("<file>", 'a crontab or a file of manifests, or "-" for standard input')
    .addOption(
      typedFlag("--format <format>", "user or system, for a crontab, or kubernetes (default: by its content)", formats),
    )
    .addOption(typedFlag("--user <user>", "who will run the jobs; a number for Kubernetes (default: you)"))
    .addHelpText(
      "after",
      examples("crontab -l | tocsin job import - > jobs.yaml", "kubectl get cronjobs -o yaml | tocsin job import -"),
    )
    .action(printImported);
}

async function printImported(path: string, { format, user }: ImportOptions): Promise<void> {
  const text = await readTextFile(path, MAX_FILE_BYTES);
  // A failed `crontab -l` or `kubectl` leaves nothing, and a file of no jobs would prune them all.
  if (text.trim() === "") throw invalid(`${nameOfFile(path)}: is empty; give a crontab or CronJob manifests`);
  const imported =
    format === "kubernetes" || (format === undefined && MANIFEST.test(text))
      ? (await import("./kubernetes.js")).cronJobsAsJobsFile(text, path, user ? Number(user) : process.getuid?.())
      : (await import("./crontab.js")).crontabAsJobsFile(text, path, { format, user });
  process.stdout.write(imported.text);
  for (const note of imported.notes) remark(`warning: ${note}`);
}
