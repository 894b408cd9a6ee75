const STOP_SIGNALS = ["SIGTERM", "SIGINT"] as const;

/** Resolves at the first stop signal. Later ones are ignored, since npm and a terminal may both send one. */
export function stopRequested(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    for (const signal of STOP_SIGNALS) process.on(signal, resolve);
  });
}
