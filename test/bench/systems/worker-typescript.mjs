import { inCheckout, openWithWorker } from "../conformance-worker.mjs";

export const open = (folder, options) =>
  openWithWorker(folder, options, [process.execPath, inCheckout("test/clients/workers/worker.mjs")]);
