// An alert's payload: `text` for a chat, and the same facts as fields. Programs read the fields, so they only grow.

import { formatDuration } from "../../../core/schedule/duration.js";
import { type Backlog, type Failures, MAX_NAMED, unnamedCount } from "../rules/alert.js";

/** The most topics, and the most errors, in the text. */
const MAX_LINES = 5;
const MAX_QUOTED_CHARACTERS = 200;
/** A shell and a chat both take such a name as it stands, and the command does not take it for a flag. */
const PLAIN_NAME = /^\w[\w.:-]{0,99}$/;
const LOOKALIKES: Record<string, string> = { "`": "'", "<": "‹", ">": "›", "@": "＠", "://": "[:]//" };

export interface Payload {
  readonly text: string;
  readonly command: string;
  readonly topics: readonly { readonly topic: string }[];
}

interface FailuresPayload extends Payload, Pick<Failures, "count" | "errors"> {
  readonly kind: "failures";
  readonly firstFailedAt: string;
  readonly lastFailedAt: string;
  readonly topics: Failures["topics"];
}

interface WaitingPayload extends Payload {
  readonly kind: "waiting";
  readonly topicCount: number;
  readonly topics: readonly { topic: string; waiting: number; waitingSince: string; paused: boolean }[];
}

export function failuresPayload(failures: Failures): FailuresPayload {
  const { count, firstAtMs, lastAtMs } = failures;
  const [topics, errors] = [largestFirst(failures.topics), largestFirst(failures.errors)];
  const [shownTopics, shownErrors] = [topics.slice(0, MAX_LINES), errors.slice(0, MAX_LINES)];
  const [elsewhere, otherwise] = [unnamedCount(failures, shownTopics), unnamedCount(failures, shownErrors)];
  const only = topics.find((entry) => entry.count === count)?.topic;
  const places = only ? [quoted(only)] : shownTopics.map((entry) => `${quoted(entry.topic)} (${numeral(entry.count)})`);
  if (elsewhere > 0) places.push(`other topics (${numeral(elsewhere)})`);
  const filter = only && PLAIN_NAME.test(only) ? ` --topic ${only}` : "";
  const command = count === 1 ? `tocsin fires ${errors[0]?.fireId}` : `tocsin failures${filter}`;
  const [from, to] = [minuteOf(firstAtMs), minuteOf(lastAtMs)];
  const when = from === to ? `at ${from}` : `from ${from} to ${to}`;
  const lines = [
    `Tocsin: ${counted(count, "fire")} failed on ${places.join(", ")}, ${when} UTC.`,
    ...shownErrors.map((group) => `• ${numeral(group.count)} × ${quoted(group.error)}`),
    ...(otherwise > 0 ? [`• ${numeral(otherwise)} with other errors`] : []),
  ];
  const [firstFailedAt, lastFailedAt] = [isoOf(firstAtMs), isoOf(lastAtMs)];
  return {
    text: textOf(lines, command),
    kind: "failures",
    command,
    count,
    firstFailedAt,
    lastFailedAt,
    topics,
    errors,
  };
}

/** The failures that an earlier alert reported. */
export function failuresOf(payloadJson: string): Failures {
  const { count, firstFailedAt, lastFailedAt, topics, errors } = JSON.parse(payloadJson) as FailuresPayload;
  return { count, firstAtMs: Date.parse(firstFailedAt), lastAtMs: Date.parse(lastFailedAt), topics, errors };
}

export function waitingPayload(overdue: readonly Backlog[], nowMs: number): WaitingPayload {
  // The latest first, since those are the news.
  const named = overdue.toSorted((a, b) => b.overdueAtMs - a.overdueAtMs).slice(0, MAX_NAMED);
  const topicCount = overdue.length;
  const toResume = topicCount === 1 && named.find(({ topic, paused }) => paused && PLAIN_NAME.test(topic));
  const command = toResume ? `tocsin topic resume ${toResume.topic}` : "tocsin topics";
  const lines = [
    `Tocsin: fires have waited too long on ${counted(topicCount, "topic")}.`,
    ...named.slice(0, MAX_LINES).map(({ topic, waiting, sinceMs, paused }) => {
      const backlog = `${numeral(waiting)} waiting, for ${roughSpan(nowMs - sinceMs)}`;
      return `• ${quoted(topic)}: ${backlog}${paused ? "; it is paused" : ""}`;
    }),
    ...(topicCount > MAX_LINES ? [`• and ${numeral(topicCount - MAX_LINES)} more`] : []),
  ];
  const topics = named.map(({ topic, waiting, sinceMs, paused }) => ({
    topic,
    waiting,
    waitingSince: isoOf(sinceMs),
    paused,
  }));
  return { text: textOf(lines, command), kind: "waiting", command, topicCount, topics };
}

function textOf(lines: readonly string[], command: string): string {
  return [...lines, `Next: \`${command}\``].join("\n");
}

/**
 * Users' text as one line of code, in which chats apply no markup. Chats share no way to escape, and some find mentions
 * and links even in code, so the characters that could start one, or end the code, give way to lookalikes.
 */
function quoted(text: string): string {
  const line = text.replace(/[\s\p{C}]+/gu, " ").trim();
  const cut = line.length > MAX_QUOTED_CHARACTERS ? `${line.slice(0, MAX_QUOTED_CHARACTERS).toWellFormed()}…` : line;
  return cut === "" ? "(blank)" : `\`${cut.replace(/[`<>@]|:\/\//g, (found) => LOOKALIKES[found] as string)}\``;
}

function largestFirst<T extends { readonly count: number }>(entries: readonly T[]): T[] {
  return entries.toSorted((a, b) => b.count - a.count);
}

function numeral(count: number): string {
  return count.toLocaleString("en-US");
}

function counted(count: number, noun: string): string {
  return `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function roughSpan(spanMs: number): string {
  return formatDuration(spanMs - (spanMs % (spanMs < 60_000 ? 1000 : 60_000)));
}

function isoOf(atMs: number): string {
  return new Date(atMs).toISOString();
}

function minuteOf(atMs: number): string {
  return isoOf(atMs).slice(0, "0000-00-00T00:00".length).replace("T", " ");
}
