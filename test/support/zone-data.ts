import bundled from "moment-timezone/data/packed/latest.json" with { type: "json" };

/** A release of the future, in which Berlin stays three hours ahead of UTC and there is a new zone. */
export const NEWER_ZONE_DATA = {
  version: "2099a",
  zones: [...bundled.zones.filter((zone) => !zone.startsWith("Europe/Berlin|")), "Europe/Berlin|+03|-30|0||"],
  links: [...bundled.links, "Europe/Berlin|Europe/New_Town"],
};
