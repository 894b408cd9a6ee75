import type { Transport } from "@connectrpc/connect";
import { createContext, type ReactNode, useContext, useEffect, useMemo, useRef } from "react";
import { ConsoleService, type GetSessionResponse, Role } from "../../../gen/tocsin/v1/console_service_pb.js";
import { useLatest } from "../use-latest.js";
import { useConnection } from "./connection.js";
import { isRefused } from "./errors.js";
import { useLiveUpdates } from "./live.js";
import { useRead } from "./use-read.js";

export type RoleName = "write" | "read" | "public";

export interface Session {
  /** Unset until the server has answered, and while it does not know the viewer. */
  data: GetSessionResponse | undefined;
  role: RoleName | undefined;
  error: Error | undefined;
  isLoading: boolean;
  /** The stream of changes is open. */
  isLive: boolean;
  /** Reads again, as after a sign-in. */
  reload(): Promise<void>;
}

const SessionContext = createContext<Session | undefined>(undefined);
const SessionTimeContext = createContext(0);
export const RoleContext = createContext<RoleName>("public");

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("Tocsin's hooks and components need a TocsinProvider above them.");
  return session;
}

/** When the session's answer came, by the viewer's clock. */
export const useSessionTime = (): number => useContext(SessionTimeContext);

/** Within a screen, for hiding what the viewer cannot do. The server is what enforces it. */
export const useRole = (): RoleName => useContext(RoleContext);

function roleName(role: Role): RoleName {
  if (role === Role.WRITE) return "write";
  return role === Role.READ ? "read" : "public";
}

/** `transport` is the host's. When it changes, everything is read again. */
export function SessionProvider({ transport, children }: { transport: Transport; children: ReactNode }): ReactNode {
  const { queries } = useConnection();
  const read = useRead(
    ["session"],
    async (guarded, signal) => {
      const { message } = await guarded.unary(ConsoleService.method.getSession, signal, undefined, undefined, {});
      return { message, receivedAtMs: Date.now() };
    },
    // A refused credential is not tried every few seconds, but when the tab is next shown.
    { stopsPoll: isRefused },
  );
  const { error, isLoading } = read;
  const data = isRefused(error) ? undefined : read.data?.message;
  const isLive = useLiveUpdates(data && transport);
  const latest = useLatest(read);
  const session = useMemo(
    () => ({ data, role: data && roleName(data.role), error, isLoading, isLive, reload: () => latest().reload() }),
    [data, error, isLoading, isLive, latest],
  );

  const readThrough = useRef(transport);
  useEffect(() => {
    if (readThrough.current !== transport) void queries.invalidateQueries();
    readThrough.current = transport;
  }, [queries, transport]);

  return (
    <SessionContext.Provider value={session}>
      <SessionTimeContext.Provider value={read.data?.receivedAtMs ?? 0}>{children}</SessionTimeContext.Provider>
    </SessionContext.Provider>
  );
}
