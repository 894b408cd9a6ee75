import { durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import { MAX_INT32 } from "../../../core/limits.js";
import { formatDuration, parseDuration } from "../../../core/schedule/duration.js";
import { readInteger } from "../../../core/schedule/input-values.js";
import type { Topic } from "../../../gen/tocsin/v1/topic_pb.js";
import { useLimitTopic, usePauseTopic } from "../data/actions.js";
import { checked } from "../jobs/field-errors.js";
import { ConfirmDialog, Field, useToast } from "../parts/index.js";

const DEFAULT_PER_MS = 1000;

/** An idle topic has no row, so it is paused by its name. */
export function PauseDialog({ onClose }: { onClose: () => void }): ReactNode {
  const { run } = usePauseTopic();
  const { toast } = useToast();
  const [typed, setTyped] = useState("");
  const topic = typed.trim();
  const pause = async () => {
    await run({ topic });
    toast(`Paused ${topic}.`);
  };
  return (
    <ConfirmDialog
      title="Pause a topic"
      confirmLabel="Pause"
      action={`Pausing ${topic}`}
      isReady={topic !== ""}
      onConfirm={pause}
      onClose={onClose}
    >
      <p>Its fires are still made, and wait until you resume it.</p>
      <Field label="Topic" hint="Its name, in full.">
        <input
          spellCheck={false}
          autoCapitalize="none"
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
      </Field>
    </ConfirmDialog>
  );
}

export function LimitsDialog({ topic: opened, onClose }: { topic: Topic; onClose: () => void }): ReactNode {
  const { run } = useLimitTopic();
  const { toast } = useToast();
  const { topic, rate } = opened;
  const openedPerMs = rate?.per ? durationMs(rate.per) : DEFAULT_PER_MS;
  const [inFlightText, setInFlightText] = useState(String(opened.maxInFlight || ""));
  const [countText, setCountText] = useState(String(rate?.count || ""));
  const [perText, setPerText] = useState(formatDuration(openedPerMs));
  const inFlight = checked(() => readLimit(inFlightText));
  const count = checked(() => readLimit(countText));
  const perMs = checked(() => (perText.trim() === "" ? DEFAULT_PER_MS : parseDuration(perText, "per")));

  async function save(): Promise<void> {
    if (inFlight.value === undefined || count.value === undefined || perMs.value === undefined) {
      throw new Error("Correct the marked fields.");
    }
    // A limit that was not edited is not sent, so that it cannot undo somebody else's change.
    const isNewInFlight = inFlight.value !== opened.maxInFlight;
    const isNewRate = count.value !== (rate?.count ?? 0) || (count.value > 0 && perMs.value !== openedPerMs);
    if (!isNewInFlight && !isNewRate) return;
    await run({
      topic,
      maxInFlight: isNewInFlight ? inFlight.value : undefined,
      rate: isNewRate ? { count: count.value, per: durationFromMs(perMs.value) } : undefined,
    });
    toast(`Saved the limits of ${topic}.`);
  }

  return (
    <ConfirmDialog
      title="Limit this topic"
      confirmLabel="Save"
      action={`Limiting ${topic}`}
      onConfirm={save}
      onClose={onClose}
    >
      <p>
        The limits of <strong>{topic}</strong> hold for all its subscribers and replicas together.
      </p>
      <Field
        label="Fires in flight"
        hint="The most that subscribers hold at once. Empty is no limit."
        error={inFlight.error}
      >
        <input inputMode="numeric" value={inFlightText} onChange={(event) => setInFlightText(event.target.value)} />
      </Field>
      <Field label="Deliveries" hint="The most in any span of the length below. Empty is no limit." error={count.error}>
        <input inputMode="numeric" value={countText} onChange={(event) => setCountText(event.target.value)} />
      </Field>
      <Field label="Per" hint="Such as 1s, 1m or 1h." error={perMs.error}>
        <input value={perText} onChange={(event) => setPerText(event.target.value)} />
      </Field>
    </ConfirmDialog>
  );
}

/** Gives zero for no limit, as the API has it. A typed 0 is refused, since it reads as "deliver nothing". */
const readLimit = (text: string): number => (text.trim() === "" ? 0 : readInteger(text, "limit", 1, MAX_INT32));
