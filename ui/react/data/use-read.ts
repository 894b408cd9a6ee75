import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { Transport } from "@connectrpc/connect";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useConnection } from "./connection.js";

/** Watch carries fires only, so new deadlines, edited jobs and subscribers are found by asking again. */
const POLL_MS = 5000;

/** Something that is read from the server, and kept up to date. */
export interface Read<Data> {
  /** The last answer. It stays while a later read fails. */
  data: Data | undefined;
  error: Error | undefined;
  /** There is neither an answer nor an error yet. */
  isLoading: boolean;
  /** `data` answers the request before this one, such as the previous page. */
  isPrevious: boolean;
  /** False while only a cached copy is known. */
  isFresh: boolean;
  /** Reads again. It does not reject. */
  reload(): Promise<void>;
}

interface ReadOptions {
  /** Default: true. */
  enabled?: boolean;
  /** Keeps the answer to the previous request until this one has its own. */
  keepsPrevious?: boolean;
  /** Leaves it to the poll: it is not read again when a fire changes. */
  costly?: boolean;
  /** Errors after which the poll stops. */
  stopsPoll?: (error: unknown) => boolean;
}

/** Callers with equal keys share one read. */
export function useRead<Data>(
  key: readonly unknown[],
  read: (transport: Transport, signal: AbortSignal) => Promise<Data>,
  { enabled = true, keepsPrevious, costly, stopsPoll }: ReadOptions = {},
): Read<Data> {
  const { transport, queries } = useConnection();
  const name = JSON.stringify(key, (_, value) => (typeof value === "bigint" ? String(value) : value));
  const query = useQuery<Data>(
    {
      queryKey: [name],
      queryFn: ({ signal }) => read(transport, signal),
      enabled,
      refetchInterval: ({ state }) => (stopsPoll?.(state.error) ? false : POLL_MS),
      placeholderData: keepsPrevious ? keepPreviousData : undefined,
      meta: { costly },
    },
    queries,
  );
  // Each poll of a query without data clears its error, which would make the page flicker.
  const [last, setLast] = useState({ name, error: query.error });
  const isWaiting = query.isPending || query.isPlaceholderData;
  const error = isWaiting && last.name === name ? last.error : query.error;
  if (last.name !== name || last.error !== error) setLast({ name, error });
  return {
    // An error is not shown over the rows of another request.
    data: query.isPlaceholderData && error ? undefined : query.data,
    error: error ?? undefined,
    isLoading: enabled && query.data === undefined && !error,
    isPrevious: query.isPlaceholderData && !error,
    isFresh: query.isFetchedAfterMount,
    reload: async () => void (await query.refetch()),
  };
}

/** The read that is one call. */
export function useCall<Input extends DescMessage, Output extends DescMessage>(
  method: DescMethodUnary<Input, Output>,
  request: MessageInitShape<Input>,
  options?: ReadOptions,
): Read<MessageShape<Output>> {
  return useRead(
    [method.name, request],
    async (transport, signal) => (await transport.unary(method, signal, undefined, undefined, request)).message,
    options,
  );
}
