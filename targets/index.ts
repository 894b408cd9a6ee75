export { type CommandTargetOptions, commandTarget } from "./command/command-target.js";
export { runUnderInit } from "./command/init.js";
export { type HttpTargetOptions, httpTarget } from "./http/http-target.js";
