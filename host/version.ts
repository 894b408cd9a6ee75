// Every subcommand loads this, so it has a file of its own.
export { VERSION } from "../server/version.js";
