import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { startSidecar } from "../support/sidecar.js";
import { startCapped } from "./capped-server.js";
import { connect, MIB, peakRssMib, times } from "./rig.js";

const NOW = "2030-01-01T00:00:00Z";
const LIMIT_BYTES = 16 * MIB;
const text = (length) => "x".repeat(length);
const nested = (depth) => `${"[".repeat(depth)}${"]".repeat(depth)}`;
const claims = (count) => times(count, (index) => ({ id: `c${index}`, expiresAt: NOW }));
const arm = (bundle) => ({ bundles: [{ source: "s", claims: claims(1), ...bundle }] });
const job = (more) => ({ id: "j", schedule: { cron: { expression: "@daily" } }, ...more });
const unknownFires = (count) => times(count, (index) => ({ fireId: `f${index}` }));
const document = (more) => ({ documents: [`{"source":"s","claims":[],${more}}`] });

/** Each is [what, the limit, the RPC, its request for a size, what the refusal says]. */
const LIMITS = [
  ["bytes in a request", LIMIT_BYTES, "GetStatus", (n) => "{}".padEnd(n), /16 MiB/],
  [
    "values in a request",
    1_000_000,
    "NextFire",
    (n) => ({ schedule: { weekly: { times: [{}], daysOfWeek: Array(n - 5).fill(1) } } }),
    /1,000,000/,
  ],
  ["values in a document", 2_000_000, "Arm", (n) => document(`"x":[${Array(n - 3).fill("{}")}]`), /2,000,000/],
  ["levels in a document", 64, "Arm", (n) => document(`"x":${nested(n - 1)}`), /64 levels/],
  ["claims in an Arm", 100_000, "Arm", (n) => arm({ claims: claims(n) }), /100,000/],
  [
    "bundles of one claim",
    100_000,
    "Arm",
    (n) => ({ bundles: times(n, (i) => ({ source: `s${i}`, claims: claims(1) })) }),
    /100,000/,
  ],
  [
    "claims in a document",
    100_000,
    "Arm",
    (n) => ({ documents: [JSON.stringify({ source: "d", claims: claims(n) })] }),
    /100,000/,
  ],
  [
    "claims in a Cancel",
    100_000,
    "Cancel",
    (n) => ({ source: "s", claimIds: claims(n).map(({ id }) => id) }),
    /100,000/,
  ],
  [
    "claims with 2 KiB of text",
    16_384,
    "Arm",
    (n) => ({
      bundles: [
        { source: text(1024), runId: text(1000), claims: times(n, (i) => ({ id: `${i}`.padEnd(23), expiresAt: NOW })) },
      ],
      topic: "t",
    }),
    /32 MiB/,
  ],
  ["bytes in a source", 1024, "Arm", (n) => arm({ source: text(n) }), /1,?024/],
  ["bytes in a topic", 1024, "Arm", (n) => ({ ...arm(), topic: text(n) }), /1,?024/],
  ["bytes in a job id", 1024, "PutJob", (n) => ({ job: job({ id: text(n) }) }), /1,?024/],
  [
    "bytes in a cron expression",
    1024,
    "NextFire",
    (n) => ({ schedule: { cron: { expression: `0${"0 * * *".padStart(n - 1)}` } } }),
    /1,?024/,
  ],
  ["bytes in a payload", 65_536, "PutJob", (n) => ({ job: job({ payload: text(n - 2) }) }), /64 KiB/],
  ["bytes in a result", 65_536, "Ack", (n) => ({ acks: [{ fireId: "f", result: text(n - 2) }] }), /64 KiB/],
  ["levels in a payload", 24, "PutJob", (n) => ({ job: job({ payload: JSON.parse(nested(n)) }) }), /24 levels/],
  ["levels in a result", 24, "Ack", (n) => ({ acks: [{ fireId: "f", result: JSON.parse(nested(n)) }] }), /24 levels/],
  ["maxBatch", 10_000, "Tick", (n) => ({ maxBatch: n }), /10,000/],
  ["maxInFlight", 10_000, "Subscribe", (n) => ({ maxInFlight: n }), /10,000/],
  ["entries in an Ack", 10_000, "Ack", (n) => ({ acks: unknownFires(n) }), /10,000/],
  ["entries in an Extend", 10_000, "Extend", (n) => ({ fires: unknownFires(n) }), /10,000/],
  [
    "entries in an ApplyJobs",
    10_000,
    "ApplyJobs",
    (n) => ({ jobs: times(n, (i) => job({ id: `j${i}`, payload: text(1500) })) }),
    /10,000/,
  ],
  ["pageSize of deadlines", 1000, "ListDeadlines", (n) => ({ pageSize: n }), /1,000/],
  ["pageSize of fires", 1000, "ListFires", (n) => ({ pageSize: n }), /1,000/],
  ["pageSize of jobs", 1000, "ListJobs", (n) => ({ pageSize: n }), /1,000/],
  ["NextFire.count", 1000, "NextFire", (n) => ({ schedule: job().schedule, count: n }), /1,000/],
  ["topics of a stream", 100, "Subscribe", (n) => ({ topics: times(n, (i) => `${i}`.padEnd(1024)) }), /100 /],
  ["seconds of ackTimeout", 7 * 86_400, "Subscribe", (n) => ({ ackTimeout: `${n}s` }), /ackTimeout/],
  [
    "seconds of retryAfter",
    366 * 86_400,
    "Ack",
    (n) => ({ acks: [{ fireId: "f", retryAfter: `${n}s` }] }),
    /retryAfter/,
  ],
  ["the last year", 9999, "NextFire", (n) => ({ schedule: job().schedule, after: `${n}-01-01T00:00:00Z` }), /after/],
  [
    "years before 2000",
    30,
    "NextFire",
    (n) => ({ schedule: job().schedule, after: `${2000 - n}-01-01T00:00:00Z` }),
    /1970/,
  ],
  [
    "years in a MissedCount",
    100,
    "MissedCount",
    (n) => ({
      schedule: { timezone: "America/New_York", cron: { expression: "* * * * *" } },
      lastRunAt: NOW,
      now: `${2030 + n}-01-01T00:00:00Z`,
    }),
    /100 years/,
  ],
];

test("one server takes a request at each limit, and refuses one just past it", async () => {
  const server = await startCapped(NOW);
  for (const [what, limit, rpc, requestOf, refusal] of LIMITS) {
    const before = await server.status();
    await server.expectRefusal(server.send(rpc, requestOf(limit + 1)), refusal, what);
    expect(await server.status(), what).toEqual(before);
    expect((await server.send(rpc, requestOf(limit))).message, what).toBeUndefined();
    await server.expectWithinCap(what);
  }
});

test("a source with more deadlines than one write takes is cancelled whole", async () => {
  const server = await startCapped(NOW);
  await server.send("Arm", arm({ claims: claims(100_000) }));
  await server.send("Arm", arm({ claims: [{ id: "one-more", expiresAt: NOW }] }));
  expect(await server.send("Cancel", { source: "s" })).toEqual({ cancelledCount: 100_001 });
  expect(await server.status()).toMatchObject({ pendingDeadlines: 0 });
  await server.expectWithinCap("cancel");
});

test("20 Arms of 15 MiB at once all get their turn, within 512 MiB and with Node's default flags", async () => {
  const sidecar = await startSidecar({ flags: ["--manual-clock", NOW] });
  const { scheduler } = connect(sidecar.address);
  const payloadJson = JSON.stringify(text(60 * 1024));
  const large = times(256, (index) => ({ id: `c${index}`, ttlSeconds: 60, payloadJson }));
  await Promise.all(
    times(20, (index) => scheduler.arm({ bundles: [{ source: `s${index}`, claims: large }] }, { timeoutMs: 0 })),
  );
  expect(await scheduler.getStatus({})).toMatchObject({ pendingDeadlines: 20 * 256 });
  if (process.env.SHOW_RSS) console.log(`${Math.round(peakRssMib(sidecar.pid))} MiB: 20 Arms`);
  expect(peakRssMib(sidecar.pid)).toBeLessThan(512);
});

test("a million values in payloads, too large or not, are decoded within 512 MiB with Node's default flags", async () => {
  const sidecar = await startSidecar({ flags: ["--manual-clock", NOW] });
  const ack = async (count, values) => {
    const acks = times(count, () => `{"fireId":"f","result":[${Array(values).fill("{}")}]}`);
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: `{"acks":[${acks}]}` };
    return (await fetch(`${sidecar.url}/tocsin.v1.FireService/Ack`, request)).text();
  };
  expect(await ack(1, 999_000)).toMatch(/acks\[0\].result: is over the limit of 64 KiB/);
  expect(await ack(49, 20_000)).not.toContain('"code"');
  if (process.env.SHOW_RSS) console.log(`${Math.round(peakRssMib(sidecar.pid))} MiB: a million values`);
  expect(peakRssMib(sidecar.pid)).toBeLessThan(512);
});

describe("the costliest requests", () => {
  const ROOM = LIMIT_BYTES - 1024;
  const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
  /** Binary protobuf: `unit` over and over, inside the message fields of those numbers. */
  const binary = (path, unit, bytes = ROOM) =>
    path.reduceRight(
      (inner, field) => Buffer.concat([Buffer.from([field * 8 + 2, ...varint(inner.length)]), inner]),
      Buffer.alloc(bytes - (bytes % unit.length), Buffer.from(unit)),
    );
  const list = (item, count = Math.floor(ROOM / (item.length + 1))) => `[${`${item},`.repeat(count - 1)}${item}]`;
  const keys = (count) => `{${times(count, (index) => `"${index.toString(36)}k":0`)}}`;
  const inDocument = (members) => JSON.stringify({ documents: [`{"source":"s",${members}}`] });
  const JUST_UNDER = 999_000;
  const MANY = /1,000,000/;

  /** Each is [what, the RPC, its body, what the refusal says]. */
  const SHAPES = [
    ["empty bundles", "Arm", () => binary([], [0x0a, 0]), MANY],
    ["empty claims", "Arm", () => binary([1], [0x1a, 0]), MANY],
    ["empty documents", "Arm", () => binary([], [0x12, 0]), /document/],
    [
      "empty claim ids",
      "Cancel",
      () => Buffer.concat([Buffer.from([0x0a, 1, 0x73]), binary([], [0x12, 0])]),
      /100,000/,
    ],
    ["empty acks", "Ack", () => binary([], [0x0a, 0]), MANY],
    ["empty jobs", "ApplyJobs", () => binary([], [0x0a, 0]), MANY],
    ["nulls in a result", "Ack", () => binary([1, 5, 6], [0x0a, 2, 0x08, 0]), MANY],
    ["packed weekdays", "NextFire", () => binary([1, 6, 1], [1]), MANY],
    ["unknown fields", "GetJob", () => binary([], [0x78, 0]), MANY],
    ["empty bundles, just few enough", "Arm", () => binary([], [0x0a, 0], 2 * JUST_UNDER), /source|100,000/],
    ["empty jobs, just few enough", "ApplyJobs", () => binary([], [0x0a, 0], 2 * JUST_UNDER), /10,000/],
    [
      "nulls in a result, just few enough",
      "RecoverFire",
      () => binary([2, 6], [0x0a, 2, 0x08, 0], 4 * JUST_UNDER),
      /fireId|64 KiB/,
    ],
    ["binary nesting", "RecoverFire", () => binary([2, ...times(2000, (i) => (i % 2 ? 1 : 6))], [0], 0), /depth/],
    ["empty bundles in JSON", "Arm", () => `{"bundles":${list("{}")}}`, MANY],
    ["zeros in a JSON result", "Ack", () => `{"acks":[{"result":${list("0")}}]}`, MANY],
    [
      "objects in a JSON result, just few enough",
      "RecoverFire",
      () => `{"fireId":"f","result":${list("{}", JUST_UNDER)}}`,
      /64 KiB/,
    ],
    [
      "keys in a JSON result, just few enough",
      "RecoverFire",
      () => `{"fireId":"f","result":${keys(JUST_UNDER)}}`,
      /64 KiB/,
    ],
    ["JSON nesting", "Ack", () => nested(ROOM / 2), /64 levels/],
    ["nesting in a document", "Arm", () => inDocument(`"claims":${nested(ROOM / 2)}`), /64 levels/],
    ["empty claims in a document", "Arm", () => inDocument(`"claims":${list("{}")}`), /2,000,000/],
    ["nested lists in a document", "Arm", () => inDocument(`"claims":${list(nested(60))}`), /2,000,000/],
    [
      "empty claims in a document, just few enough",
      "Arm",
      () => inDocument(`"claims":${list("{}", 2 * JUST_UNDER)}`),
      /100,000/,
    ],
    [
      "documents of many claims",
      "Arm",
      () => ({ documents: times(80, () => `{"source":"s","claims":${list("0", 99_000)}}`) }),
      /100,000/,
    ],
  ];

  test.for(SHAPES)("%s", async ([what, rpc, bodyOf, refusal]) => {
    const server = await startCapped(NOW);
    await server.expectRefusal(server.send(rpc, bodyOf()), refusal, what);
    await server.expectWithinCap(what);
  });

  test("gzip that inflates", async () => {
    const server = await startCapped(NOW);
    const gzip = { "content-encoding": "gzip" };
    const json = { ...gzip, "content-type": "application/json" };
    expect((await server.send("GetStatus", gzipSync("{}".padEnd(LIMIT_BYTES)), json)).message).toBeUndefined();
    await server.expectRefusal(server.send("GetStatus", gzipSync("{}".padEnd(LIMIT_BYTES + 1)), json), /16 MiB/);
    const member = gzipSync(Buffer.alloc(8 * MIB));
    await server.expectRefusal(server.send("Arm", Buffer.concat(times(1000, () => member)), gzip), /16 MiB/);
    await server.expectRefusal(server.send("Arm", gzipSync(binary([], [0x0a, 0])), gzip), MANY);
    await server.expectWithinCap("gzip");
  });
});
