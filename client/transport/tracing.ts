import type { CallOptions } from "@connectrpc/connect";

const FITS_A_HEADER = /^[ -~]{1,512}$/;

export interface TraceOptions {
  /** A W3C trace context, which comes back on the fires. An invalid one is ignored. */
  traceparent?: string | undefined;
}

/** The server judges the value. What no header can carry is left out here, so that tracing never fails a call. */
export function carried(traceparent: string | undefined): string {
  return typeof traceparent === "string" && FITS_A_HEADER.test(traceparent) ? traceparent : "";
}

export function traced(traceparent: string | undefined): CallOptions {
  const value = carried(traceparent);
  return value ? { headers: { traceparent: value } } : {};
}
