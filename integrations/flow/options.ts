/** A span is text such as `"90s"`, or milliseconds. */
export interface FlowRunnerOptions {
  /** The Flow project: the folder that holds `.kontourai/`. Default: the working directory. */
  cwd?: string | undefined;
  /** Call `evaluateRun` in this process, or run the command. Default: `"cli"` if `command` is set, else `"programmatic"`. */
  mode?: "programmatic" | "cli" | undefined;
  /** One executable, by name or path. Default: `"flow"`. */
  command?: string | undefined;
  /** Called instead of the project's `@kontourai/flow`. */
  evaluateRun?: ((runId: string, options: { cwd: string }) => unknown) | undefined;
  /** How long one evaluation may take. Default: 2 min. */
  timeout?: string | number | undefined;
  /** How many runs are evaluated at once. Default: 4. */
  concurrency?: number | undefined;
  /** Also evaluate completed runs, which Flow then sends back to "blocked" if their evidence has expired. Default: false. */
  wakeCompleted?: boolean | undefined;
  /** The topic in `subscribeOptions`. Default: `"deadlines"`. */
  topic?: string | undefined;
  /** The time as Flow sees it. Default: the system's. */
  clock?: { nowMs(): number } | undefined;
}

/** Has Flow evaluate a run, and settles only once Flow has stopped working on it. */
export type Evaluate = (runId: string, cwd: string, signal: AbortSignal) => Promise<unknown>;
