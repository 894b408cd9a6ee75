import { homedir } from "node:os";
import { expect, test } from "vitest";
import { parseWatchTarget } from "../../server/watch/index.js";

test.each([
  ["runs", undefined, "runs"],
  ["team/a=runs", "team/a", "runs"],
  ["t=a=b", "t", "a=b"],
  ["./a=b", undefined, "./a=b"],
  ["/data/day=1", undefined, "/data/day=1"],
  ["t=~/runs", "t", `${homedir()}/runs`],
])("%s is the topic %s and the directory %s", (text, topic, directory) => {
  expect(parseWatchTarget(text)).toEqual({ topic, directory });
});

test.each([
  ["", /empty directory/],
  ["t=", /empty directory/],
  ["=runs", /empty topic/],
  [`${"t".repeat(1025)}=runs`, /limit is 1,024/],
])("target %# is refused", (text, message) => {
  expect(() => parseWatchTarget(text)).toThrow(message);
});
