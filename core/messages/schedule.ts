import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { DayRule, type Schedule as ScheduleMessage } from "../../gen/tocsin/v1/schedule_pb.js";
import { invalid } from "../errors.js";
import { parseSchedule, type Schedule, ScheduleError, type ScheduleInput } from "../schedule/index.js";
import { ROOT } from "../schedule/input-values.js";
import { nameOf } from "./enums.js";
import { instantMs } from "./time.js";

const DAY_RULES = { "literal-star": DayRule.LITERAL_STAR, "full-range": DayRule.FULL_RANGE };

/** `field` is the schedule's path in the request. */
export function scheduleOf(message: ScheduleMessage | undefined, field: string): Schedule {
  if (message === undefined)
    throw invalid(`${field}: is missing; give one of cron, at, every, daily, weekly or monthly`);
  try {
    return parseSchedule({ timezone: message.timezone || undefined, ...kindOf(message, field) } as ScheduleInput);
  } catch (error) {
    if (!(error instanceof ScheduleError)) throw error;
    throw invalid(error.field === ROOT ? error.message.replace(ROOT, field) : `${field}.${error.message}`);
  }
}

function kindOf({ kind }: ScheduleMessage, field: string): object {
  switch (kind.case) {
    case "cron": {
      const { expression, dayRule } = kind.value;
      return { cron: { expression, dayRule: nameOf(DAY_RULES, dayRule, `${field}.cron.dayRule`) } };
    }
    case "at":
      return { at: { time: dateOf(kind.value.time, `${field}.at.time`) } };
    case "every": {
      const { interval, anchor } = kind.value;
      const intervalMs = interval && Number(interval.seconds) * 1000 + interval.nanos / 1_000_000;
      return { every: { interval: intervalMs, anchor: dateOf(anchor, `${field}.every.anchor`) } };
    }
    case undefined:
      return {};
    default: {
      const { $typeName, $unknown, times, ...days } = kind.value;
      return { [kind.case]: { ...days, times: times.map(({ hour, minute }) => ({ hour, minute })) } };
    }
  }
}

/** As a number, an instant of the 1970s would be taken for seconds. */
function dateOf(time: Timestamp | undefined, field: string): Date | undefined {
  const ms = instantMs(time, "up", field);
  return ms === undefined ? undefined : new Date(ms);
}
