import { Command } from "commander";
import { afterEach, expect, test, vi } from "vitest";
import { duration, flag, instant, integer, oneOf, repeated } from "../../cli/flags.js";

afterEach(() => vi.unstubAllEnvs());

function parse(args, env = {}) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return new Command()
    .exitOverride()
    .addOption(flag("--dry-run", ""))
    .addOption(flag("--keep-for <duration>", "", duration).default(5))
    .addOption(flag("--start <instant>", "", instant))
    .addOption(flag("--size <count>", "", integer(1, 10)))
    .addOption(flag("--tag <tag>", "", repeated))
    .addOption(flag("--colour <colour>", "", oneOf({ red: 1, blue: 2 })))
    .parse(args, { from: "user" })
    .opts();
}

test("a variable stands in for its flag, and the flag wins", () => {
  const env = { TOCSIN_KEEP_FOR: "2m", TOCSIN_TAG: "a,b" };
  expect(parse([], env)).toEqual({ keepFor: 120_000, tag: ["a,b"] });
  expect(parse(["--keep-for", "1s", "--tag", "x", "--tag", "y"], env)).toEqual({ keepFor: 1000, tag: ["x", "y"] });
});

test("an empty variable is unset", () => {
  expect(parse([], { TOCSIN_KEEP_FOR: "", TOCSIN_DRY_RUN: "", TOCSIN_TAG: "" })).toEqual({ keepFor: 5 });
});

test.each([
  ["1", true],
  ["TRUE", true],
  ["0", undefined],
  ["false", undefined],
  ["Off", undefined],
])("a switch whose variable is %s is %s, and on when given", (value, expected) => {
  expect(parse([], { TOCSIN_DRY_RUN: value }).dryRun).toBe(expected);
  expect(parse(["--dry-run"]).dryRun).toBe(true);
});

test("instants round down and names take any letter case", () => {
  const options = parse(["--start", "1970-01-01T01:00:00.0019+01:00", "--colour", "BLUE"]);
  expect(options).toMatchObject({ start: 1, colour: 2 });
});

test.each([
  [[], { TOCSIN_DRY_RUN: "maybe" }, /^TOCSIN_DRY_RUN: "maybe".*true or false/],
  [[], { TOCSIN_KEEP_FOR: "soon" }, /^TOCSIN_KEEP_FOR: "soon"/],
  [["--keep-for", "30"], {}, /^--keep-for: "30" has no unit/],
  [["--start", "2030-01-01T09:00:00"], {}, /^--start: .* has no zone/],
  [["--size", "11"], {}, /^--size: "11".*from 1 to 10/],
  [["--size", "1.5"], {}, /^--size: "1.5"/],
  [["--colour", "constructor"], {}, /^--colour: "constructor".*red, blue/],
])("an error names the flag or the variable that was used: %j %j", (args, env, message) => {
  expect(() => parse(args, env)).toThrow(message);
});
