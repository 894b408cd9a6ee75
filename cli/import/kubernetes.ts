// Turns Kubernetes CronJobs into jobs. A container's command is run where Tocsin runs, with no image around it. A job
// whose command cannot be known from the manifest alone is left out, and every field that is not used gets a note.

import { basename } from "node:path";
import { quote } from "../../core/errors.js";
import { MAX_BATCH, MAX_DELAY_MS, MAX_INT32 } from "../../core/limits.js";
import { Mistake } from "../jobs-file/yaml-tree.js";
import { nameOfFile } from "../text-file.js";
import {
  asJobsFile,
  checkSchedule,
  type ImportedJob,
  type JobsFileText,
  NEVER_MATCHES,
  type Note,
  variableProblem,
} from "./imported.js";
import { readManifests, type Section } from "./manifest.js";

const OVERLAPS = new Map([
  ["Allow", "allow"],
  ["Forbid", "skip"],
  ["Replace", "replace"],
]);
const DEFAULT_BACKOFF_LIMIT = 6;
const REFERENCE = /\$\$|\$\(([^)]{0,256})\)/g;
const MAX_SECONDS = MAX_DELAY_MS / 1000;
/** Variables that refer to each other can double in length at each step. */
const MAX_EXPANDED_CHARACTERS = 1024 * 1024;
/** Keys that change nothing about when or how the command runs. */
const UNIMPORTANT = new Set(["metadata", "name", "restartPolicy", "imagePullPolicy", "imagePullSecrets"]);

/** `uid` is that of the user who will run the jobs. */
export function cronJobsAsJobsFile(text: string, path: string, uid: number | undefined): JobsFileText {
  return asJobsFile(nameOfFile(path), () => {
    const notes: Note[] = [];
    const jobs = new Map<string, ImportedJob>();
    for (const { kind, object } of readManifests(text)) {
      if (kind !== "CronJob") {
        notes.push({ line: object.line, text: `${quote(kind)} is not a CronJob, so it is left out` });
        continue;
      }
      const job = new CronJobImport(notes, uid).run(object);
      if (jobs.has(job.id)) throw new Mistake(object.line, `a second CronJob is called ${quote(job.id)}; keep one`);
      jobs.set(job.id, job);
    }
    if (jobs.size === 0) throw new Mistake(1, "has no CronJob; give a file that has one");
    const heading = [
      `From the CronJobs of ${basename(nameOfFile(path))}. The commands run where Tocsin runs, not in their images.`,
      "As in Kubernetes, one run makes up for those that were missed, and a failed run is tried again.",
    ];
    return { heading, jobs: [...jobs.values()], notes };
  });
}

class CronJobImport {
  readonly #notes: Note[];
  readonly #uid: number | undefined;
  readonly #env = new Map<string, string>();
  /** The variables whose values only the cluster knows. */
  readonly #unknown = new Set<string>();
  #hasEnvFrom = false;
  #expandedCharacters = 0;
  #isLeftOut = false;

  constructor(notes: Note[], uid: number | undefined) {
    this.#notes = notes;
    this.#uid = uid;
  }

  run(cronJob: Section): ImportedJob {
    const inside = (section: Section, key: string) => section.section(key) ?? section.missing(key);
    const metadata = inside(cronJob, "metadata");
    const id = [metadata.text("namespace"), metadata.text("name") || metadata.missing("name")]
      .filter(Boolean)
      .join("/");
    const spec = inside(cronJob, "spec");
    const jobTemplate = inside(spec, "jobTemplate");
    const job = inside(jobTemplate, "spec");
    const template = inside(job, "template");
    const pod = inside(template, "spec");
    const [container = pod.missing("containers"), ...more] = pod.sections("containers");
    for (const other of [...pod.sections("initContainers"), ...more]) {
      this.#leaveOut(other.line, "a job has one command, and this is a further container; join their commands");
    }
    const fields = {
      ...this.#schedule(spec),
      ...this.#policies(spec),
      ...this.#attempts(job, pod),
      ...this.#command(container),
    };
    this.#checkUser([container, pod]);
    for (const section of [spec, jobTemplate, job, template, pod, container]) this.#noteUnread(section);
    return { id, fields, isLeftOut: this.#isLeftOut };
  }

  #note(line: number, text: string): void {
    this.#notes.push({ line, text });
  }

  #leaveOut(line: number, reason: string): void {
    this.#isLeftOut = true;
    this.#note(line, `${reason}. Until then the job is left out`);
  }

  #noteUnread(section: Section): void {
    for (const key of section.unread()) {
      if (!UNIMPORTANT.has(key)) this.#note(section.lineOf(key), `${quote(key)} is not carried over`);
    }
  }

  #schedule(spec: Section): object {
    const line = spec.lineOf("schedule");
    const written = (spec.text("schedule") ?? spec.missing("schedule")).trim();
    const [prefix = "", prefixZone] = /^(?:CRON_)?TZ=(\S+)\s+/.exec(written) ?? [];
    const timezone = prefixZone ?? spec.text("timeZone") ?? "UTC";
    checkSchedule({ timezone, cron: { expression: "@daily" } }, prefixZone ? line : spec.lineOf("timeZone"));
    const fields = written.slice(prefix.length).split(/\s+/);
    if (fields[0] === "@every") {
      const interval = fields.slice(1).join("");
      checkSchedule({ every: { interval } }, line);
      return { every: interval };
    }
    // Tocsin would take more for another dialect's fields or for a zone, which Kubernetes does not.
    if (fields.length !== (fields[0]?.startsWith("@") ? 1 : 5)) {
      throw new Mistake(
        line,
        `the schedule ${quote(written)} is neither five fields nor a macro, as Kubernetes requires`,
      );
    }
    // Kubernetes takes a day field as unrestricted if any item of it is a star with no step but 1. Tocsin's own day
    // rule is the same once such a field is written as a bare star.
    const isStar = (field: string) => field.split(",").some((item) => /^[*?](\/0*1)?$/.test(item));
    const expression = fields
      .map((field, index) => ((index === 2 || index === 4) && isStar(field) ? "*" : field.replaceAll("?", "*")))
      .join(" ");
    if (!checkSchedule({ timezone, cron: { expression } }, line)) {
      this.#isLeftOut = true;
      this.#note(line, NEVER_MATCHES);
    }
    return { cron: expression, timezone };
  }

  #policies(spec: Section): object {
    const line = spec.lineOf("concurrencyPolicy");
    const overlap = OVERLAPS.get(spec.text("concurrencyPolicy") ?? "Allow");
    if (!overlap) throw new Mistake(line, "concurrencyPolicy: use Allow, Forbid or Replace");
    if (overlap === "replace") {
      this.#note(
        line,
        "Replace: overlap: replace skips only runs that have not started, and does not stop a running one; a timeout does",
      );
    }
    const suspend = spec.text("suspend") ?? "false";
    if (!/^(true|yes|on|false|no|off)$/i.test(suspend))
      throw new Mistake(spec.lineOf("suspend"), "suspend: use true or false");
    const lateSeconds = spec.integer("startingDeadlineSeconds", 0, MAX_SECONDS);
    return {
      overlap,
      lateAfter: lateSeconds === undefined ? undefined : `${Math.max(lateSeconds, 1)}s`,
      startPaused: /^(true|yes|on)$/i.test(suspend) || undefined,
    };
  }

  #attempts(job: Section, pod: Section): object {
    const retries = job.integer("backoffLimit", 0, MAX_INT32) ?? DEFAULT_BACKOFF_LIMIT;
    if (retries >= MAX_BATCH)
      this.#note(job.lineOf("backoffLimit"), "backoffLimit: a run gets at most 10,000 attempts");
    const [ofJob, ofPod] = [job, pod].map((section) => section.integer("activeDeadlineSeconds", 1, MAX_SECONDS));
    if (ofJob !== undefined && retries > 0) {
      this.#note(
        job.lineOf("activeDeadlineSeconds"),
        "activeDeadlineSeconds: timeout limits each attempt, not all of them together",
      );
    }
    const seconds = Math.min(ofJob ?? Infinity, ofPod ?? Infinity);
    return {
      timeout: Number.isFinite(seconds) ? `${seconds}s` : undefined,
      maxAttempts: Math.min(retries + 1, MAX_BATCH),
      ...(retries > 0 && { firstRetryDelay: "10s", longestRetryDelay: "6m" }),
    };
  }

  #command(container: Section): object {
    this.#readEnv(container);
    const image = container.text("image");
    if (image)
      this.#note(
        container.lineOf("image"),
        `the image ${quote(image)} is not carried over; its programs must be where Tocsin runs`,
      );
    const [command, args] = ["command", "args"].map((key) => {
      const words = container.texts(key);
      const unknown = words.map((word) => this.#unknownIn(word)).find(Boolean);
      if (unknown)
        this.#leaveOut(
          container.lineOf(key),
          `${key}: only the cluster knows $(${unknown}); have a shell read the variable`,
        );
      return words.map((word) => this.#expand(word, container.lineOf(key)));
    }) as [string[], string[]];
    if (command.length === 0)
      this.#leaveOut(container.line, "the program is the image's entry point; put it at the start of command");
    const env = [...this.#env].filter(([name]) => !variableProblem(name));
    return {
      command: [...command, ...args],
      stdin: "",
      cwd: container.text("workingDir") || undefined,
      env: env.length > 0 ? new Map(env) : undefined,
    };
  }

  #readEnv(container: Section): void {
    const remedy = "in Tocsin's environment, which the command inherits";
    for (const source of container.sections("envFrom")) {
      this.#hasEnvFrom = true;
      this.#note(source.line, `envFrom is not carried over; set its variables ${remedy}`);
    }
    for (const variable of container.sections("env")) {
      const name = variable.text("name") || variable.missing("name");
      const value = variable.text("value") ?? "";
      const problem = variableProblem(name);
      if (problem) this.#note(variable.line, problem);
      const needed = this.#unknownIn(value);
      if (variable.section("valueFrom") || needed) {
        const cause = needed ? `only the cluster knows $(${needed})` : "valueFrom is not carried over";
        this.#note(variable.lineOf(needed ? "value" : "valueFrom"), `${cause}; set ${quote(name)} ${remedy}`);
        this.#env.delete(name);
        this.#unknown.add(name);
      } else {
        this.#env.set(name, this.#expand(value, variable.line));
        this.#unknown.delete(name);
      }
    }
  }

  /** A name in capitals may come from `envFrom`; one like `$(date)` is far more likely meant for a shell. */
  #unknownIn(text: string): string | undefined {
    return Array.from(text.matchAll(REFERENCE), ([, name = ""]) => name).find(
      (name) => this.#unknown.has(name) || (this.#hasEnvFrom && !this.#env.has(name) && /^[A-Z_][A-Z\d_]*$/.test(name)),
    );
  }

  /** `$(NAME)` is a variable's value, or stays as it is if there is none, and `$$` is one dollar sign. */
  #expand(text: string, line: number): string {
    return text.replace(REFERENCE, (written, name: string | undefined) => {
      const value = name === undefined ? "$" : (this.#env.get(name) ?? written);
      this.#expandedCharacters += value.length;
      if (this.#expandedCharacters > MAX_EXPANDED_CHARACTERS)
        throw new Mistake(line, "variables expand to over 1 MiB; use fewer");
      return value;
    });
  }

  /** The container's setting wins over the pod's. */
  #checkUser(owners: Section[]): void {
    const contexts = owners.flatMap((owner) => owner.section("securityContext") ?? []);
    const [user] = contexts.flatMap((context) => {
      const uid = context.integer("runAsUser", 0, MAX_INT32);
      return uid === undefined ? [] : [{ uid, line: context.lineOf("runAsUser") }];
    });
    if (user && user.uid !== this.#uid) {
      this.#leaveOut(user.line, `runAsUser: run Tocsin as user ${user.uid}, and import with --user ${user.uid}`);
    }
    for (const context of contexts) this.#noteUnread(context);
  }
}
