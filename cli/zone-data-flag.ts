import type { Command } from "commander";
import { flag } from "./flags.js";

/** Adds `--zone-data`, and loads its file before the command's action runs. */
export function addZoneDataFlag(command: Command): Command {
  return command
    .addOption(flag("--zone-data <file>", "newer time zone rules: moment-timezone's data/packed/latest.json"))
    .hook("preAction", async () => {
      const { zoneData } = command.opts<{ zoneData?: string }>();
      if (zoneData === undefined) return;
      const field = command.getOptionValueSource("zoneData") === "env" ? "TOCSIN_ZONE_DATA" : "--zone-data";
      await (await import("../host/zone-data-file.js")).loadZoneDataFile(zoneData, field);
    });
}
