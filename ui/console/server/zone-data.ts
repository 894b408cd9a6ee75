import { createClient } from "@connectrpc/connect";
import { useQuery } from "@tanstack/react-query";
import { createContext, use } from "react";
import { setZoneData, zoneDataVersion } from "../../../core/schedule/zone-data.js";
import { ConsoleService } from "../../../gen/tocsin/v1/console_service_pb.js";
import { transport } from "./connection.js";

/** The release of the server's zone rules, from the session. */
export const ZoneDataVersionContext = createContext("");

/**
 * Loads the server's zone rules, and again when their version changes; the console's bundle has none of its own.
 * While newer rules load, the older ones stay, so that a half-filled form does too.
 */
export function useServerZoneData(isNeeded: boolean): { isLoaded: boolean; error: Error | null } {
  const version = use(ZoneDataVersionContext);
  const { error, data } = useQuery({
    queryKey: ["zoneData", version],
    enabled: isNeeded && version !== zoneDataVersion(),
    gcTime: 0,
    meta: { costly: true },
    async queryFn({ signal }) {
      setZoneData(await createClient(ConsoleService, transport).getZoneData({}, { signal }));
      return zoneDataVersion();
    },
  });
  return { isLoaded: (data ?? zoneDataVersion()) !== "", error };
}
