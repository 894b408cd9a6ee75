// What `tocsin work --journal` runs: the Pact targets of a jobs file, through one executor.

import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { invalid, quote } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import type { Workload } from "../../host/remote-targets.js";
import type { Target } from "../../host/target-workers.js";
import { createPactExecutor } from "../../targets/pact/index.js";
import { loadKeys } from "../../targets/pact/keys.js";
import type { PactTargetOptions, Resolver } from "../../targets/pact/options.js";
import { settingsOf } from "../../targets/pact/settings.js";
import { badOption } from "../../targets/target.js";
import { type JobsFile, readJobsFile } from "../jobs-file/jobs-file.js";

export interface ExecutorFlags {
  journal: string;
  replaceJournal?: string;
  resolvers?: string;
}

type Resolvers = Record<string, Resolver>;

export async function openPactTargets(path: string, flags: ExecutorFlags, logger: Logger): Promise<Workload> {
  const { journal, replaceJournal } = flags;
  // It may hold a password, and a resolver may start a process.
  delete process.env.TOCSIN_JOURNAL;
  const first = await readJobsFile(path);
  if (first.pactTargets.length === 0) {
    throw invalid(`${path}: has no Pact targets; to run its others, leave out --journal and TOCSIN_JOURNAL`);
  }
  const resolvers = flags.resolvers === undefined ? {} : await importResolvers(flags.resolvers);
  const executor = await createPactExecutor({
    targets: await optionsOf(first, resolvers),
    journal,
    replaceJournal,
    resolvers,
    audit: (event) => logger.info({ ...event }, "audit"),
    logger,
  });

  function targetsOf({ pactTargets, otherTargets }: JobsFile): Target[] {
    if (otherTargets.length > 0) {
      const message =
        'only Pact targets are run here; the others need "tocsin serve --jobs", or "tocsin work" with no journal';
      logger.info({ targets: otherTargets }, message);
    }
    const declared = new Map(executor.declared.map((target) => [target.name, target]));
    return pactTargets.map(({ name, concurrency }) => ({
      name,
      kind: "pact",
      pact: declared.get(name)?.pact,
      handler: executor.handler,
      concurrency,
      isInline: false,
      needsGuard: true,
    }));
  }

  return {
    targets: targetsOf(first),
    async reload() {
      const file = await readJobsFile(path);
      await executor.update(await optionsOf(file, resolvers));
      return targetsOf(file);
    },
    async run(remote) {
      // Not sooner: the open commands of a journal that has been replaced must not be sent again.
      await remote.accepted;
      await executor.follow(remote.fires);
    },
    close: executor.close,
  };
}

/** It tries the keys and resolvers too, so that a mistake names its line and leaves no new journal behind. */
async function optionsOf({ pactTargets }: JobsFile, resolvers: Resolvers): Promise<Record<string, PactTargetOptions>> {
  const entries: [string, PactTargetOptions][] = [];
  for (const { name, withOptions } of pactTargets) {
    await withOptions("read", async (options) => {
      const { resolver } = options;
      if (resolver !== undefined && !Object.hasOwn(resolvers, resolver)) {
        throw badOption("resolver", `${quote(resolver)} is not known; start with a --resolvers module that exports it`);
      }
      await loadKeys(settingsOf(name, options));
      entries.push([name, options]);
    });
  }
  return Object.fromEntries(entries);
}

async function importResolvers(path: string): Promise<Resolvers> {
  const exported: object = await import(pathToFileURL(resolve(path)).href).catch((error: unknown) => {
    throw invalid(`resolvers: ${quote(path)} cannot be loaded (${error instanceof Error ? error.message : error})`);
  });
  const named = Object.entries(exported).filter(([name, value]) => name !== "default" && typeof value === "function");
  if (named.length === 0)
    throw invalid(`resolvers: ${quote(path)} has no named function; write "export function NAME"`);
  return Object.fromEntries(named);
}
