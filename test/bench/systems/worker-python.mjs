import { inCheckout, openWithWorker } from "../conformance-worker.mjs";

export function open(folder, options, settings) {
  const variables = { PYTHONPATH: inCheckout("client/python/src"), PYTHONDONTWRITEBYTECODE: "1" };
  const command = ["python3", inCheckout("test/clients/workers/worker.py")];
  return openWithWorker(folder, options, command, { variables, settings });
}
