import bundled from "moment-timezone/data/packed/latest.json" with { type: "json" };

/** The IANA release whose zone rules are in use, such as `2026f`. */
export function zoneDataVersion(): string {
  return bundled.version;
}
