import { resolve } from "node:path";
import { checkId } from "../../core/limits.js";
import { withClient } from "../connection.js";
import { createLogger } from "../logging.js";
import { stopRequested } from "../shutdown.js";
import type { FlowFlags } from "./flags.js";
import { createLoggedRunner } from "./logged-runner.js";

export async function runFlow(flags: FlowFlags): Promise<void> {
  const { address, topic } = flags;
  checkId("--topic", topic);
  const logger = createLogger(flags);
  const stopping = stopRequested();
  const project = resolve(flags.cwd ?? ".");
  const runner = await createLoggedRunner(flags, () => project, logger);

  await withClient(flags, async (client) => {
    let lastCause: string | undefined;
    const subscription = client.subscribe(
      (fire, context) => {
        lastCause = undefined;
        return runner(fire, context);
      },
      {
        ...runner.subscribeOptions,
        onError({ message: cause }) {
          if (cause !== lastCause) logger.warn({ address, cause }, "a call to the sidecar failed; retrying");
          lastCause = cause;
        },
      },
    );
    subscription.ready.then(
      () => logger.info({ address, topic, project }, "subscribed"),
      () => {},
    );
    logger.info({ signal: await Promise.race([stopping, subscription.closed]) }, "stopping");
    await Promise.all([subscription.close(), runner.close()]);
  });
}
