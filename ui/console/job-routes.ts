// An id takes one segment, so no path of two that starts with `-` can be mistaken for a job's page.

export type JobRoute = { screen: "list" } | { screen: "new" } | { screen: "job" | "edit"; id: string };

export const NEW_JOB_PATH = "/jobs/-/new";

/** Browsers resolve the segments `.` and `..` however they are escaped, so those ids are spelled out. */
const DOT_IDS = new Map([
  ["dot", "."],
  ["dot-dot", ".."],
]);

export function jobPath(id: string): string {
  const spelled = [...DOT_IDS].find(([, dots]) => dots === id)?.[0];
  return spelled ? `/jobs/-/${spelled}` : `/jobs/${encodeURIComponent(id)}`;
}

export const editJobPath = (id: string): string => `${jobPath(id)}/edit`;

/** Takes the decoded segments after `/jobs`. */
export function routeOf(segments: string[]): JobRoute | undefined {
  const [first, second = "", ...others] = segments;
  if (!first) return second ? undefined : { screen: "list" };
  if (first === "-" && second === "new") return { screen: "new" };
  const dots = first === "-" ? DOT_IDS.get(second) : undefined;
  const rest = (dots ? others : [second, ...others]).filter(Boolean).join("/");
  if (rest !== "" && rest !== "edit") return undefined;
  return { screen: rest || "job", id: dots ?? first };
}
