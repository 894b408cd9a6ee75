import { httpTarget } from "../../../dist/targets/index.js";
import { REQUESTS_IN_FLIGHT, startReceiver } from "../receiver.mjs";
import { open as openTocsin } from "./tocsin.mjs";

/** A worker in this process that delivers each fire through an HTTP target. */
export async function open(folder, options) {
  const tocsin = await openTocsin(folder, options);
  const receiver = await startReceiver();
  const client = tocsin.client();
  const target = httpTarget({ url: receiver.url });
  return {
    ...tocsin,
    async consume(onItem) {
      async function deliver(fire, context) {
        const result = await target(fire, context);
        onItem(fire.timer.value.claimId);
        return result;
      }
      const subscription = client.subscribe(deliver, { concurrency: REQUESTS_IN_FLIGHT });
      await subscription.ready;
      const confirmed = async () => (await client.scheduler.getStatus({})).unfinishedFires === 0;
      return { confirmed, close: () => subscription.close() };
    },
    close: () => tocsin.close().then(() => receiver.stop()),
  };
}
