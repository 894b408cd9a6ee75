import { expect, test } from "vitest";
import { inexactNumbers, parseExactJson } from "../../core/json-text.js";

test.each([
  ["1234567890123456789", "payload: 1234567890123456789"],
  ["9007199254740993", "payload: 9007199254740993"],
  ["[1, -9007199254740993]", "payload[1]: -9007199254740993"],
  ['{"a": {}, "b": [[], "x,", {"id": 1234567890123456789.0}]}', "payload.b[2].id: 1234567890123456789.0"],
  ['{"a\\"": "}", "order id": 1e400}', 'payload["order id"]: 1e400'],
  ['[{}, "a", 12345678901234567]', "payload[2]: 12345678901234567"],
])("%s is refused by its path", (text, start) => {
  expect(() => parseExactJson(text, "payload")).toThrow(
    new Error(`${start} is beyond 2^53 and would lose digits; put it in quotes`),
  );
});

test.each([
  "[9007199254740992, -9007199254740992]",
  '{"1234567890123456789": "\\"1234567890123456789"}',
  "[0.1234567890123456789, 6.02e23, 1e-400, 1e308]",
])("%s is read as JSON.parse reads it", (text) => {
  expect(parseExactJson(text, "payload")).toEqual(JSON.parse(text));
});

test("text that is not JSON is a SyntaxError", () => {
  expect(() => parseExactJson("{id: 1234567890123456789}", "payload")).toThrow(SyntaxError);
});

test("each number is found with its place in the text", () => {
  expect([...inexactNumbers('[12345678901234567,{"a":-12345678901234567}]')]).toEqual([
    { path: [0], text: "12345678901234567", offset: 1 },
    { path: [1, "a"], text: "-12345678901234567", offset: 24 },
  ]);
});
