import { timestampMs } from "@bufbuild/protobuf/wkt";
import { createContext, type ReactNode, useContext, useEffect, useReducer } from "react";
import type { GetSessionResponse } from "../../../gen/tocsin/v1/console_service_pb.js";

const NowContext = createContext(0);

/** The server's time, which may be far from the viewer's. It renders the caller again each second. */
export const useNowMs = (): number => useContext(NowContext);

interface Props {
  session: GetSessionResponse;
  /** When the session's answer came, by the viewer's clock. */
  receivedAtMs: number;
  children: ReactNode;
}

export function ServerClock({ session, receivedAtMs, children }: Props): ReactNode {
  const [, tick] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    const timer = setInterval(tick, 1000);
    return () => clearInterval(timer);
  }, []);
  const elapsedMs = session.manualClock ? 0 : Date.now() - receivedAtMs;
  return (
    <NowContext.Provider value={(session.now ? timestampMs(session.now) : receivedAtMs) + elapsedMs}>
      {children}
    </NowContext.Provider>
  );
}
