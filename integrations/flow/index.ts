export type { FlowRunnerOptions } from "./options.js";
export type { FlowResult } from "./result.js";
export { createFlowRunner, type FlowRunner } from "./runner.js";
