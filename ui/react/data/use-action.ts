import { useCallback, useRef, useState } from "react";
import { useLatest } from "../use-latest.js";
import { useConnection } from "./connection.js";
import { isDeclined } from "./errors.js";

/** Something to do on the server. The state is that of the latest `run`. */
export interface Action<Input, Output> {
  /** Rejects if the action fails or is declined. A caller that shows `error` may ignore the promise. */
  run(input: Input): Promise<Output>;
  isPending: boolean;
  data: Output | undefined;
  /** Stays unset if the user declined to confirm. */
  error: Error | undefined;
}

export function useAction<Input, Output>(act: (input: Input) => Promise<Output>): Action<Input, Output> {
  const { queries } = useConnection();
  const latestAct = useLatest(act);
  const runs = useRef(0);
  const [state, setState] = useState<{ isPending?: boolean; data?: Output; error?: Error }>({});
  const run = useCallback(
    (input: Input) => {
      const number = ++runs.current;
      const settle = (outcome: typeof state) => {
        if (number === runs.current) setState(outcome);
        // A write that ends in an error may have been carried out all the same.
        void queries.invalidateQueries();
      };
      setState({ isPending: true });
      const answer = (async () => latestAct()(input))();
      answer.then(
        (data) => settle({ data }),
        (error) => settle(isDeclined(error) ? {} : { error }),
      );
      return answer;
    },
    [latestAct, queries],
  );
  return { run, isPending: !!state.isPending, data: state.data, error: state.error };
}
