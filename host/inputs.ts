// What the command needs in order to declare and read a server's flags. It is loaded even for `--help` and by
// `tocsin health`, so it must not lead to the engine, a store or the listener.

export { alertSettingsOf, type SettingsInput } from "../server/engine/settings.js";
export { formatListenAddress, type ListenAddress, parseListenAddress } from "../server/rpc/listener/address.js";
export { MAX_POLL_MS, MIN_POLL_MS, parseWatchTarget, type WatchTarget } from "../server/watch/target.js";

/** TOCSIN_TOKEN_FILE is the clients'. Were it read by a server, a reader's token in a shared environment could write. */
export const TOKEN_FILE_VARIABLE = "TOCSIN_SERVE_TOKEN_FILE";

/** Each is named after its flag. */
export interface SecurityOptions {
  tokenFile?: string;
  readTokenFile?: string;
  publicConsole?: boolean;
  tlsCert?: string;
  tlsKey?: string;
  tlsClientCa?: string;
  allowUnauthenticated?: boolean;
}
