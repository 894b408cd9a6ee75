import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { PactParamSchema } from "../../gen/tocsin/v1/pact_pb.js";
import { entriesOf, withEntry } from "../../ui/react/jobs/pact-payload.js";

const params = Object.entries({ memo: "string", amount: "decimal", urgent: "bool" }).map(([name, type]) =>
  create(PactParamSchema, { name, type }),
);
const [memo, amount, urgent] = params;

test.each([
  "{",
  "[]",
  '"text"',
  '{"other": 1}',
  '{"memo": 5}',
  '{"memo": "two\\nlines"}',
  '{"amount": null}',
  '{"amount": {"decimal": "1.0"}}',
  '{"amount": 12345678.123456789012}',
  '{"amount": 12345678901234567890}',
])("the form does not take %s, which it could not show whole", (text) => {
  expect(entriesOf(params, text)).toBeUndefined();
});

test("a field changes only its own key, and a number keeps its digits", () => {
  const entries = entriesOf(params, '{"memo": "", "amount": 2.5}');
  const typed = (param, text) => JSON.parse(withEntry(entries, param, text));
  expect(typed(amount, " 12345678.123456789012 ")).toEqual({ memo: "", amount: "12345678.123456789012" });
  expect(typed(urgent, "false")).toEqual({ memo: "", amount: 2.5, urgent: false });
  expect(typed(memo, " 007")).toEqual({ memo: " 007", amount: 2.5 });
  expect(typed(amount, "")).toEqual({ memo: "" });
});
