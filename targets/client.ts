// The package's `tocsin/client`. It is here because the targets are built on the client, which cannot import them.

export * from "../client/index.js";
export { type CommandTargetOptions, commandTarget } from "./command/command-target.js";
export { type HttpTargetOptions, httpTarget } from "./http/http-target.js";
