import { ConnectError } from "@connectrpc/connect";
import { idFault } from "../../core/limits.js";
import { targetTopic } from "../../core/targets.js";
import { badOption } from "../target.js";
import type { Signer } from "./command.js";
import type { Mode, Origin } from "./journal/entry.js";
import { loadKeys, type TargetKeys } from "./keys.js";
import { PactNode } from "./node.js";
import { entriesOf } from "./option-values.js";
import type { KeyResolver, PactTargetOptions, Resolver } from "./options.js";
import { type NodeSettings, type PactSettings, settingsOf } from "./settings.js";

/** A target in one mode. */
export interface Destination {
  readonly origin: Origin;
  readonly settings: PactSettings;
  readonly place: NodeSettings;
  readonly node: PactNode;
  readonly signers: readonly Signer[];
  readonly resolver: Resolver | undefined;
}

/** A target whose options are checked and whose keys are read. */
export interface LoadedTarget {
  readonly settings: PactSettings;
  readonly keys: TargetKeys;
  readonly live: Destination;
  readonly test: Destination | undefined;
}

export interface Seams {
  readonly keyResolver?: KeyResolver | undefined;
  readonly resolvers?: Readonly<Record<string, Resolver>> | undefined;
}

/** By name. An error starts with the option's path, such as `targets.payroll.maxFee`. */
export async function loadTargets(targets: unknown, seams: Seams): Promise<Map<string, LoadedTarget>> {
  const loaded = new Map<string, LoadedTarget>();
  for (const [name, options] of entriesOf(targets, "targets")) {
    const fault = name === "" ? "a name is empty" : idFault(targetTopic(name));
    if (fault) throw badOption("targets", fault);
    try {
      loaded.set(name, await loadTarget(name, options as PactTargetOptions, seams));
    } catch (error) {
      throw error instanceof ConnectError ? new ConnectError(`targets.${name}.${error.rawMessage}`, error.code) : error;
    }
  }
  return loaded;
}

async function loadTarget(name: string, options: PactTargetOptions, seams: Seams): Promise<LoadedTarget> {
  const settings = settingsOf(name, options);
  const resolvers = new Map(Object.entries(seams.resolvers ?? {}));
  const resolver = settings.resolver === undefined ? undefined : resolvers.get(settings.resolver);
  if (settings.resolver !== undefined && typeof resolver !== "function") {
    throw badOption("resolver", "is not among the executor's resolvers, which a program gives to createPactExecutor");
  }
  const keys = await loadKeys(settings, seams.keyResolver);
  const destination = (mode: Mode, place: NodeSettings, signers: readonly Signer[]): Destination => ({
    origin: { target: name, mode, network: place.network, chain: place.chain },
    settings,
    place,
    node: new PactNode(place, settings.runtime),
    signers,
    resolver,
  });
  return {
    settings,
    keys,
    live: destination("live", settings.live, keys.live),
    test: settings.test && keys.test && destination("test", settings.test, keys.test),
  };
}
