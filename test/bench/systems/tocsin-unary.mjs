import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { open as openTocsin } from "./tocsin.mjs";

/** One RPC for each item, as a generated client in any language sends them. */
export async function open(folder, options) {
  const tocsin = await openTocsin(folder, options);
  const { scheduler } = tocsin.client();
  const armOne = ({ source, claimId, dueAtMs }) =>
    scheduler.arm({ bundles: [{ source, claims: [{ id: claimId, expiresAt: timestampFromMs(dueAtMs) }] }] });
  return { ...tocsin, armOne };
}
