import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { openLevelStore, openMemoryStore } from "../../../server/store/level/index.js";
import { describeStoreContract } from "../contract/index.js";

const root = await mkdtemp(join(tmpdir(), "tocsin-contract-"));
afterAll(() => rm(root, { recursive: true }));

describeStoreContract("LevelDB", async () => openLevelStore(await mkdtemp(join(root, "store-"))));
describeStoreContract("memory", () => openMemoryStore());
