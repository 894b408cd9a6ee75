import { describe, expect, it } from "vitest";
import * as codec from "../../server/store/codec.js";
import * as jobCodec from "../../server/store/job-codec.js";
import { batch, cutTo, deadline, fire, fireId, job, jobFire, mark } from "./records.js";

// These lines are format 1. A later format may only append fields to a row.
describe.each([
  ["Deadline", deadline(), '["source","claim",1000,"run","deadlines",0,null,null]'],
  [
    "Job",
    job(),
    '["job","first",1,["",{"timezone":"UTC","every":{"interval":"60s"}},"jobs",null,"once","allow",0,null,null,null,20,null,0],0,0,null,null,1000,1000,0,0,null,null]',
  ],
  ["Batch", batch(), '["batch","job","first",2,60000,0,[],"running",1000]'],
  ["Mark", mark(), '["scope","name","value",null]'],
  [
    "Fire",
    jobFire(fireId(1)),
    '["00000000000001012345678900","jobs","waiting",1000,1001,0,20,0,0,0,null,null,null,null,null,null,null,null,null,["job","first",1,null,0,0,"schedule","live",null,0]]',
  ],
])("%s", (kind, record, line) => {
  const { [`encode${kind}`]: encode, [`decode${kind}`]: decode } = { ...codec, ...jobCodec };

  it("keeps its stored form", () => {
    expect(cutTo(JSON.parse(line), JSON.parse(encode(record)))).toEqual(JSON.parse(line));
    expect(decode(line)).toStrictEqual(record);
  });

  it("is refused with a field of a later format", () => {
    expect(() => decode(JSON.stringify([...JSON.parse(encode(record)), null]))).toThrow();
  });

  it("is refused with any field missing or of another type", () => {
    const fields = JSON.parse(line);
    for (const position of fields.keys()) {
      expect(() => decode(JSON.stringify(fields.with(position, {})))).toThrow();
      expect(() => decode(JSON.stringify(fields.toSpliced(position, 1)))).toThrow();
    }
  });
});

it.each([{ retimedThroughMs: 5 }, { rewind: { fromMs: 5, earlyFireId: fireId(1), isEarlyFireInLine: true } }])(
  "keeps what a job needs for a clock that is set back: %j",
  (fields) => {
    expect(jobCodec.decodeJob(jobCodec.encodeJob(job(fields)))).toStrictEqual(job(fields));
  },
);

it.each([
  [1, undefined],
  [2, 500],
])("takes the fires of a format 1 job at revision %i to be of earlier schedules through %s", (revision, throughMs) => {
  const fields = JSON.parse(jobCodec.encodeJob(job({ revision, lastOccurrenceMs: 500 }))).slice(0, 14);
  expect(jobCodec.decodeJob(JSON.stringify(fields)).retimedThroughMs).toBe(throughMs);
});

it.each([
  ["no origin", fire(fireId(1), { deadline: undefined })],
  ["a malformed id", fire("1")],
  ["no finish time though done", fire(fireId(1), { state: "done" })],
  ["a payload that is not JSON", jobFire(fireId(1), {}, { payloadJson: "{" })],
])("refuses a fire with %s", (_, record) => {
  expect(() => codec.decodeFire(codec.encodeFire(record))).toThrow();
});
