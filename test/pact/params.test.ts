import { create, type MessageInitShape } from "@bufbuild/protobuf";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { addDecimals, compareDecimals, multiplyDecimal, parseDecimal, wholeQuotient } from "../../core/pact/decimal.js";
import { checkPayload, problemsText } from "../../core/pact/params.js";
import { PactParamSchema } from "../../gen/tocsin/v1/pact_pb.js";

type Param = MessageInitShape<typeof PactParamSchema>;

function outcome(param: Param, payload: unknown): unknown {
  const checked = checkPayload([create(PactParamSchema, { name: "x", ...param })], payload);
  return checked.ok ? checked.values.x : problemsText(checked.problems);
}

describe("decimals", () => {
  test.each([
    ["25.50", "25.5"],
    [" +007 ", "7"],
    ["100", "100"],
    ["-0.0", "0"],
    [".5", "0.5"],
    ["1e-8", "0.00000001"],
    ["1.5E3", "1500"],
    ["9007199254740993.000000000001", "9007199254740993.000000000001"],
  ])("%j is %s", (text, plain) => expect(parseDecimal(text)).toBe(plain));

  test.each(["", ".", "-", "1,000", "1 000", "1_000", "0x10", "NaN", "1e", "1e999", "1e-256", "٣", "1.2.3"])(
    "%j is refused",
    (text) => expect(parseDecimal(text)).toBeUndefined(),
  );

  test("arithmetic is exact where doubles are not", () => {
    expect(addDecimals("0.1", "0.2")).toBe("0.3");
    expect(multiplyDecimal("0.00000001", 883)).toBe("0.00000883");
    expect(wholeQuotient("0.3", "0.1")).toBe(3n);
  });

  test("arithmetic agrees with that of whole units", () => {
    const units = fc.bigInt({ min: -(10n ** 30n), max: 10n ** 30n });
    const text = (count: bigint) => parseDecimal(`${count}e-12`) as string;
    const property = fc.property(units, units, fc.nat(), (a, b, times) => {
      expect(addDecimals(text(a), text(b))).toBe(text(a + b));
      expect(multiplyDecimal(text(a), times)).toBe(text(a * BigInt(times)));
      expect(compareDecimals(text(a), text(b))).toBe(Math.sign(Number(a - b)));
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

describe("a payload", () => {
  test.each<[Param, unknown, unknown]>([
    [{ type: "decimal" }, "25.50", { decimal: "25.5" }],
    [{ type: "decimal" }, 25.5, { decimal: "25.5" }],
    [{ type: "decimal" }, 100000, { decimal: "100000.0" }],
    [{ type: "decimal", maxDecimals: 2 }, 1500.25, { decimal: "1500.25" }],
    [{ type: "decimal", min: "0.1", max: "0.1" }, "0.10", { decimal: "0.1" }],
    [{ type: "decimal", oneOf: ["1.5"] }, "1.50", { decimal: "1.5" }],
    [{ type: "integer" }, "12", { int: 12 }],
    [{ type: "integer" }, "9007199254740993", { int: "9007199254740993" }],
    [{ type: "bool" }, false, false],
    [{ type: "bool" }, "true", true],
    [{ type: "time" }, "2030-01-31 09:00+02:00", { time: "2030-01-31T07:00:00Z" }],
    [{ type: "string" }, ' ") (coin.transfer ', ' ") (coin.transfer '],
    [{ type: "string", maxLength: 2 }, "🔔🔔", "🔔🔔"],
  ])("%j takes %j", (param, x, value) => expect(outcome(param, { x })).toEqual(value));

  test.each<[Param, unknown, string]>([
    [{ type: "decimal", max: "100" }, "100.000000000001", "is above the most, 100"],
    [{ type: "decimal", min: "0.1" }, "0.09", "is below the least, 0.1"],
    [{ type: "decimal", maxPerDay: "5" }, "6", "is above the most for a day"],
    [{ type: "decimal", maxPerDay: "5" }, "-1", "is negative"],
    [{ type: "decimal" }, "0.0000000000001", "more than 12 digits"],
    [{ type: "decimal" }, 0.1 + 0.2, "more than 12 digits"],
    [{ type: "decimal" }, JSON.parse("123456.700000000001"), "may have lost digits"],
    [{ type: "decimal" }, "1,5", "is not a number"],
    [{ type: "decimal" }, { decimal: "1" }, "is not a number"],
    [{ type: "decimal", defaultValue: "1" }, null, "is not a number"],
    [{ type: "integer" }, 2 ** 53, "may have lost digits"],
    [{ type: "integer" }, "1.5", "is not a whole number"],
    [{ type: "bool" }, "no", "is not true or false"],
    [{ type: "time" }, "2030-01-31T09:00:00", "has no zone"],
    [{ type: "time" }, "2030-01-31T09:00:00.0001Z", "finer than a second"],
    [{ type: "time", max: "2030-01-01T00:00:00Z" }, "2029-12-31T23:30:00-01:00", "is above the most"],
    [{ type: "string" }, 5, "is not text"],
    [{ type: "string" }, "\ud800", "surrogate"],
    [{ type: "string" }, "a".repeat(257), "longer than 256"],
    [{ type: "string", oneOf: ["bob"] }, "Bob", 'use one of "bob"'],
    [{ type: "keyset" }, "a", "unknown type"],
  ])("%j refuses its bad value %#", (param, x, problem) => {
    expect(outcome(param, { x })).toMatch(new RegExp(`^payload\\.x: .*${problem}`));
  });

  test("a default fills in for a missing value, and a name is never inherited", () => {
    expect(outcome({ type: "integer", defaultValue: "3" }, undefined)).toEqual({ int: 3 });
    expect(outcome({ type: "string", defaultValue: "" }, null)).toBe("");
    expect(outcome({ name: "constructor", type: "string" }, {})).toMatch(/^payload.constructor: is missing/);
  });

  test("unknown keys and other shapes are refused", () => {
    const amount = { name: "amount", type: "decimal", defaultValue: "1" };
    expect(outcome(amount, { amout: "2" })).toBe('payload: "amout" is an unknown key; did you mean amount?');
    expect(outcome(amount, JSON.parse('{"__proto__": {}}'))).toMatch(/unknown key/);
    for (const payload of [[], "2", 0, false]) expect(outcome(amount, payload)).toMatch(/^payload: is not an object/);
  });
});
