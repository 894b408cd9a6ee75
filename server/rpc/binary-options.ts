import type { BinaryReadOptions } from "@bufbuild/protobuf";

export const MAX_REQUEST_VALUES = 1_000_000;
export const TOO_MANY_VALUES = "the request is over the limit of 1,000,000 values; split it";
const MAX_DEPTH = 100;

/** An empty message is two bytes on the wire and about a hundred in memory, so a limit on bytes is not enough. */
export const binaryOptions: Partial<BinaryReadOptions> = {
  readUnknownFields: false,
  // The decoder's only hook: it reads this option once for a request, and compares it once for each message.
  get recursionLimit(): number {
    let messages = 0;
    const count = (): number => {
      if (++messages > MAX_REQUEST_VALUES) throw new Error(TOO_MANY_VALUES);
      return MAX_DEPTH;
    };
    return { valueOf: count, toString: () => String(MAX_DEPTH) } as unknown as number;
  },
};
