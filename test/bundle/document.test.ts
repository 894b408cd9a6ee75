import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { DocumentError, deadlineOf, MAX_DOCUMENT_BYTES, readDocument } from "../../core/bundle/index.js";
import { nestsDeeperThan } from "../../core/json-text.js";

const NOON = "2030-01-01T12:00:00.000Z";
const verified = (fields = {}) => ({ claimId: "c", status: "verified", createdAt: NOON, ...fields });
const lasting = (durationDays, fields = {}) => ({
  claimType: "scan",
  validityRule: { kind: "duration", durationDays },
  ...fields,
});
const read = (document) => readDocument(JSON.stringify(document));

function outcomes(bundle) {
  return bundle.claims.map((claim) => {
    const deadline = deadlineOf(claim, Date.parse("2040-01-01T00:00:00Z"));
    const outcome =
      typeof deadline === "number" ? new Date(deadline).toISOString() : `${deadline.reason}: ${deadline.message}`;
    return [claim.id, outcome];
  });
}

function refusalOf(text) {
  try {
    readDocument(text);
  } catch (error) {
    expect(error).toBeInstanceOf(DocumentError);
    return `${error.kind}: ${error.message}`;
  }
}

describe("a TrustBundle", () => {
  test("has the deadlines that Hachure's status function gives it", () => {
    const lines = readFileSync(new URL("../vectors/bundle-deadlines.jsonl", import.meta.url), "utf8");
    for (const { id, bundle, deadlines } of lines.trim().split("\n").map(JSON.parse)) {
      const armed = outcomes(read(bundle)).filter(([, outcome]) => !outcome.startsWith("no-deadline"));
      expect(Object.fromEntries(armed), id).toEqual(deadlines);
    }
  });

  const ttl = { ttlSeconds: 60 };
  const scan = { claimType: "scan" };
  test.each([
    ["a bare ttl", ttl, [], [], "2040-01-01T00:01:00.000Z"],
    ["a policy but no event", scan, [], [lasting(1)], /^no-deadline/],
    ["null for unset", { ...ttl, expiresAt: null }, [verified({ verifiedAt: null })], null, "T12:01:00.000Z"],
    ["tied events", ttl, [verified(), verified({ status: "revoked" })], [], "T12:01:00.000Z"],
    ["tied events, revoked first", ttl, [verified({ status: "revoked" }), verified()], [], /^no-deadline.*"revoked"/],
    ["an invalidation", ttl, [verified({ type: "invalidation" })], [], /^no-deadline.*invalidation/],
    ["a fine expiresAt", { expiresAt: "2030-01-01 14:00:00.0000001+0200" }, [], [], "T12:00:00.001Z"],
    ["a fine verifiedAt", ttl, [verified({ verifiedAt: "2030-01-01t11:00:00.0001z" })], [], "T11:01:00.001Z"],
    ["days that are inexact in binary", scan, [verified()], [lasting(1.1)], "2030-01-02T14:24:00.000Z"],
    ["a fraction of a millisecond in days", scan, [verified()], [lasting(1e-9)], "T12:00:00.001Z"],
    ["an unknown policy id", { ...scan, verificationPolicyId: "x" }, [verified()], [lasting(1)], "01-02T12"],
    ["no claimType", {}, [verified()], [lasting(1, { claimType: undefined })], /^no-deadline/],
    ["stray events and policies", ttl, [null, 4, { claimId: "d" }, verified()], [null], "T12:01:00.000Z"],
    ["a bad date that decides nothing", { expiresAt: NOON }, [verified({ verifiedAt: "soon" })], [], NOON],
    ["no zone", { expiresAt: "2030-01-01T12:00:00" }, [], [], /^invalid.*expiresAt.*zone/],
    ["30 February", { expiresAt: "2030-02-30T12:00:00Z" }, [], [], /^invalid.*does not exist/],
    ["a number for a date", { expiresAt: 1893456000 }, [], [], /^invalid: expiresAt is 1893456000/],
    ["a quoted ttl", { ttlSeconds: "60" }, [], [], /^invalid: ttlSeconds is "60"/],
    ["a fractional ttl", { ttlSeconds: 0.5 }, [], [], /^invalid: ttlSeconds is 0.5/],
    ["a bad verifiedAt", ttl, [verified({ verifiedAt: "soon" })], [], /^invalid.*events\[0\].verifiedAt/],
    ["an undated event", ttl, [verified(), verified({ createdAt: "" }), verified()], [], /^invalid.*\[1\].createdAt/],
    ["negative days", scan, [verified()], [lasting(-1, { id: "p" })], /^invalid: durationDays of policy "p" is -1/],
    ["endless days", scan, [verified()], [lasting(1e300)], /^invalid.*after 9999/],
  ])("reads a claim with %s", (_, claim, events, policies, expected) => {
    const bundle = read({ source: "s", claims: [{ id: "c", ...claim }], events, policies });
    expect(outcomes(bundle)).toEqual([["c", expect.stringMatching(expected)]]);
  });

  test("keeps its good claims among bad ones, whatever they are called", () => {
    const claims = [null, { id: 7 }, { id: "__proto__", ...ttl }, { id: "constructor", expiresAt: NOON }];
    expect(outcomes(read({ source: "s", claims, events: [verified({ claimId: "__proto__" })] }))).toEqual([
      ["", expect.stringContaining("invalid: claims[0] is null")],
      ["", expect.stringContaining("invalid: claims[1].id is 7")],
      ["__proto__", "2030-01-01T12:01:00.000Z"],
      ["constructor", NOON],
    ]);
  });

  test("takes the last of two claims with one id, and reports the other", () => {
    const claims = [
      { id: "c", ...ttl },
      { id: "c", expiresAt: NOON },
    ];
    expect(outcomes(read({ source: "s", claims }))).toEqual([
      ["c", expect.stringMatching(/^invalid.*same id/)],
      ["c", NOON],
    ]);
  });

  test("reads the same with a byte-order mark and CRLF", () => {
    const text = JSON.stringify({ source: "s", runId: "r", claims: [{ id: "c", ...ttl }] }, null, 2);
    const expected = { source: "s", runId: "r", claims: [{ id: "c", ttlSeconds: 60 }] };
    expect(readDocument(`\uFEFF${text.replaceAll("\n", "\r\n")}\r\n`)).toEqual(expected);
  });
});

describe("a Flow manifest", () => {
  const bundle = { source: "ci", claims: [{ id: "c", expiresAt: NOON }], events: [verified()] };
  const manifest = (...evidence) => read({ run_id: "r:1", definition_id: "release", evidence });
  const report = (stale) => ({ claims: [{ id: "c", freshness: { stale } }] });

  test("becomes one replacing bundle of what can still expire", () => {
    const result = manifest(
      { id: "fresh", bundle, bundle_report: report(false), superseded_by: null },
      { id: "stale", bundle, bundle_report: report(true) },
      { id: "old", bundle, superseded_by: "fresh" },
      { id: "log", kind: "command" },
      { id: "unverified", bundle: { ...bundle, events: [] } },
    );
    expect(result).toMatchObject({ source: "flow-run:release:r:1", runId: "r:1", replace: true, fromManifest: true });
    expect(outcomes(result)).toEqual([
      ["fresh/c", NOON],
      ["unverified/c", expect.stringMatching(/^no-deadline/)],
    ]);
  });

  test("replaces also when it is empty", () => {
    expect(manifest()).toMatchObject({ claims: [], replace: true });
  });

  test.each([
    [null],
    [{ bundle }],
    [{ id: "e", kind: "trust.bundle" }],
    [{ id: "e", bundle: "b.json" }],
    [{ id: "e", bundle: { claims: {} } }],
    [{ id: "e", bundle: { ...bundle, events: 3 } }],
    [{ id: "e".repeat(1025), bundle }],
  ])("reports unreadable entry %#, arms the rest and drops nothing", (entry) => {
    const result = manifest(entry, { id: "good", bundle });
    expect(result.replace).toBe(false);
    expect(outcomes(result)).toEqual([
      ["", expect.stringContaining("invalid: evidence[0] cannot be read")],
      ["good/c", NOON],
    ]);
  });
});

describe("a document", () => {
  const nested = (depth) => `{"source":"s","claims":[],"x":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`;
  const padded = (text) => `{"source":"s","claims":[],"x":"${text}"}`;

  test.each([
    [" \n", /^malformed.*empty/],
    ['{\n  "source": "s",\n}', /^malformed.*line 3, column 1$/],
    ['{"claims": [', /^malformed.*end of JSON/],
    ['{"a":\n\u001b[2J}', /^malformed\P{Cc}*\[2J\P{Cc}*$/u],
    ["[]", /^not-a-bundle.*a list/],
    ['{"name":"a package"}', /^not-a-bundle/],
    ['{"claims":[]}', /^malformed: source is missing/],
    ['{"source":"s","claims":null}', /^malformed: claims is null/],
    ['{"source":"s","claims":[],"events":{}}', /^malformed: events is an object/],
    ['{"source":"s","claims":[],"runId":4}', /^malformed: runId is 4/],
    ['{"run_id":"r","evidence":[]}', /^malformed: definition_id is missing/],
    ['{"run_id":"r","definition_id":"d","evidence":null}', /^malformed: evidence is null/],
  ])("%j is refused", (text, expected) => {
    expect(refusalOf(text)).toMatch(expected);
  });

  test("is taken up to each limit and refused past it", () => {
    expect(refusalOf(nested(64))).toBeUndefined();
    expect(refusalOf(nested(65))).toMatch(/^too-large.*64/);
    const room = MAX_DOCUMENT_BYTES - padded("").length;
    expect(refusalOf(padded("x".repeat(room)))).toBeUndefined();
    expect(refusalOf(padded(`é${"x".repeat(room - 1)}`))).toMatch(/^too-large.*16 MiB/);
    const claims = Array.from({ length: 100_000 }, (_, index) => ({ id: `${index}` }));
    expect(read({ source: "s", claims }).claims).toHaveLength(100_000);
    expect(refusalOf(JSON.stringify({ source: "s", claims: [...claims, 0] }))).toMatch(/^too-large.*100,000/);
  });

  test("has its depth measured without regard to what strings hold", () => {
    const depthOf = (value) =>
      typeof value === "object" && value !== null ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0;
    const json = fc.jsonValue({ stringUnit: fc.constantFrom('"', "\\", "[", "]", "{", "}") });
    const property = fc.property(json, fc.nat(3), (value, depth) => {
      expect(nestsDeeperThan(JSON.stringify(value), depth)).toBe(depthOf(value) > depth);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});
