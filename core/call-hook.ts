/** Calls a host's hook. What it reports is on disk by now, so its failure must fail nothing else. */
export function callHook<T>(
  hook: ((value: T) => unknown) | undefined,
  value: T,
  onError: (error: unknown) => void,
): void {
  if (hook) (async () => hook(value))().catch(onError);
}
