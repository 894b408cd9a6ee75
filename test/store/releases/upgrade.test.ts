import { describe, expect, inject, onTestFinished, test } from "vitest";
import { silentLogger } from "../../../core/logger.js";
import { restoreBackup } from "../../../server/backup/restore.js";
import { Engine } from "../../../server/engine/engine.js";
import { ManualClock } from "../../../server/engine/manual-clock.js";
import { openStore } from "../../../server/store/open.js";
import { opened, streamOf } from "../../backup/rig.js";
import { freshStore } from "../../support/stores.js";
import { everything } from "../records.js";
import { expectWhole, RELEASES, releasedFolder, releasedSchema } from "./rig.js";

const T = Date.parse("2030-01-01T00:00:00Z");
const DAY = 86_400_000;

describe.each(RELEASES)("what %s wrote", (release) => {
  const released = () => (inject("postgresUrl") ? releasedSchema(release) : releasedFolder(release));
  const open = (location) => opened(openStore(location, "store", silentLogger));

  async function restored() {
    const store = await opened((await freshStore()).open());
    await restoreBackup(streamOf((await released()).backup), store);
    return store;
  }

  test("opens whole, also a second time", async () => {
    const { location, backup } = await released();
    const store = await open(location);
    await expectWhole(store, backup);
    await store.close();
    await expectWhole(await open(location), backup);
  });

  test.each([
    ["its store", async () => open((await released()).location)],
    ["its backup", restored],
  ])("goes on from %s, and a year later has lost and doubled nothing", async (_, openReleased) => {
    const store = await openReleased();
    const errors = [];
    const engine = await Engine.start({
      store,
      clock: new ManualClock(T + DAY),
      onError: (error) => errors.push(error),
    });
    onTestFinished(() => engine.close());
    const { fires } = await engine.tick({ nowMs: T + 365 * DAY });
    expect(fires.flatMap((fire) => fire.deadline?.claimId ?? []).sort()).toEqual(["pending", "watched-1"]);

    const old = (await everything(store)).fires.filter((fire) => fire.finishedAtMs < T + DAY);
    expect(old).toHaveLength(302);
    expect(new Set(old.map(({ state, topic }) => `${state} ${topic}`))).toEqual(
      new Set(["failed deadlines", "failed jobs"]),
    );
    const failed = old.find((fire) => fire.deadline?.claimId === "failed");
    expect(await engine.fires.recover(failed.id)).toMatchObject({ state: "waiting", resultJson: '{"exitCode":3}' });

    const claims = ["done", "large", "waiting", "never-armed"].map((id) => ({ id, expiresAtMs: T }));
    const { armed } = await engine.deadlines.arm({ bundles: [{ source: "s", claims }] });
    expect(armed.map(({ claimId }) => claimId)).toEqual(["never-armed"]);
    expect(old).toContainEqual(await engine.jobRuns.run("failing", "first"));
    expect(errors).toEqual([]);
  });
});
