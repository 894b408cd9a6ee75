import { useCallback, useInsertionEffect, useRef } from "react";

/** A function that never changes, and gives the value of the latest render. It is current before any effect runs. */
export function useLatest<Value>(value: Value): () => Value {
  const latest = useRef(value);
  useInsertionEffect(() => {
    latest.current = value;
  });
  return useCallback(() => latest.current, []);
}
