// The library has no zone rules of its own, and loads the server's. They are shared by every provider on the page.
// So that two servers with different releases do not take turns, the newer release wins, and only the connection
// that loaded the rules in use may replace them with older ones.

import { createClient } from "@connectrpc/connect";
import { setZoneData, zoneDataVersion } from "../../../core/schedule/zone-data.js";
import { ConsoleService } from "../../../gen/tocsin/v1/console_service_pb.js";
import { useConnection } from "./connection.js";
import { useSession } from "./session.js";
import { useRead } from "./use-read.js";

/** While newer rules load, the older ones stay, so that a half-filled form does too. */
export function useServerZoneData(): { isLoaded: boolean; error: Error | undefined } {
  const connection = useConnection();
  const version = useSession().data?.zoneDataVersion ?? "";
  const isWanted = () => {
    const inUse = zoneDataVersion();
    return version > inUse || (version !== inUse && connection.zoneDataVersion === inUse);
  };
  const { data, error } = useRead(
    ["zoneData", version, zoneDataVersion()],
    async (transport, signal) => {
      const rules = await createClient(ConsoleService, transport).getZoneData({}, { signal });
      if (isWanted()) {
        setZoneData(rules);
        connection.zoneDataVersion = rules.version;
      }
      return zoneDataVersion();
    },
    { enabled: isWanted(), costly: true },
  );
  return { isLoaded: (data ?? zoneDataVersion()) !== "", error };
}
