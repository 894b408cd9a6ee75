import { equals } from "@bufbuild/protobuf";
import { timestampMs, type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { type Client, Code } from "@connectrpc/connect";
import { type Fire, FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import type { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { hasCode, isUnanswered } from "./errors.js";

// Only a failed fire can be recovered, so when the answer is lost and the request is sent again, the server refuses
// the copy. The fire itself then says whether the first one was carried out.

type Fires = Client<typeof FireService>;

/** Tells one failure of a fire from the next. */
export const failureOf = ({ attempt, finishedAt }: Fire): string =>
  `${attempt} ${finishedAt && timestampMs(finishedAt)}`;

/** Offers the fire again, unless that has been done since the failure that the user saw. */
export async function retryFire(fires: Fires, fire: Fire): Promise<void> {
  const wasRetried = (current: Fire) =>
    current.state === FireState.DONE ? current.attempt > fire.attempt : failureOf(current) !== failureOf(fire);
  const { fire: current } = await fires.getFire({ fireId: fire.id });
  if (!current || !wasRetried(current)) await recover(fires, fire, undefined, wasRetried);
}

export async function settleFire(fires: Fires, fire: Fire, result: Value): Promise<void> {
  await recover(
    fires,
    fire,
    result,
    (current) => current.state === FireState.DONE && !!current.result && equals(ValueSchema, current.result, result),
  );
}

async function recover(
  fires: Fires,
  { id: fireId, attempt }: Fire,
  result: Value | undefined,
  isDone: (fire: Fire) => boolean,
): Promise<void> {
  try {
    await fires.recoverFire({ fireId, result, expectedAttempt: attempt });
  } catch (error) {
    if (!isUnanswered(error) && !hasCode(error, Code.FailedPrecondition)) throw error;
    const { fire } = await fires.getFire({ fireId });
    if (!fire || !isDone(fire)) throw error;
  }
}
