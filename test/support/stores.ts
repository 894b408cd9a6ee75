import { openLevelStore } from "../../server/store/level/index.js";
import { scratch } from "./sidecar.js";

/** A new, empty place for a store. Each call of `open` finds what the one before left there. */
export async function freshStore() {
  const directory = scratch();
  return { open: () => openLevelStore(directory) };
}
