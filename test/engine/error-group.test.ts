import { expect, test } from "vitest";
import { errorGroupOf, isErrorGroup } from "../../core/error-group.js";

test.each([
  ["order 17 not found", "order 404 not found"],
  ["no user 3f2c8a1e-9b7d-4c3a-8e21-0a1b2c3d4e5f", "no user AAAAAAAA-bbbb-4ccc-8ddd-eeeeeeeeeeee"],
  ["HTTP 500 (request req_8Hk2mZ)", "HTTP 500 (request req_Q91xLp0a)"],
  ["locked since 2030-01-01T10:00:00.120Z", "locked since 2031-12-24 23:59:59+01:00"],
  ["expired on Mon, 07 Jan 2030 10:00:00 GMT", "expired on Fri, 01 Feb 2030 09:30:00 GMT"],
  ["timed out after 250ms", "timed out after 1m30.5s"],
  ["balance is -1,024.50", "balance is 7"],
  ["cannot mail ann@example.com", "cannot mail bo.b+x@mail.example.org"],
  ["connect ECONNREFUSED 10.0.0.7:5432", "connect ECONNREFUSED 10.0.12.130:5432"],
  ["read tcp 10.0.0.1:54321->10.0.0.2:443: reset", "read tcp 10.0.0.9:40001->10.0.0.2:443: reset"],
  ["GET https://shop.example/orders/12?key=abc failed", "GET https://shop.example/orders/9001?key=xyz&p=2 failed"],
  ["TypeError: x is null\n    at a (a.js:1:2)", "TypeError: x is null\n    at b (b.js:3:4)\n    at c"],
  ["commit deadbeef is gone", "commit 0a1b2c3d is gone"],
  ["error 2030-01-01: down", "error 2031-05-06: down"],
  [`no key ${"a1".repeat(4)} ${"x ".repeat(900)}`, `no key ${"b2".repeat(32)} ${"x ".repeat(900)}`],
])("%j and %j are one group", (a, b) => {
  expect(errorGroupOf(a)).toBe(errorGroupOf(b));
});

test.each([
  ["HTTP 500", "HTTP 404"],
  ["HTTP/1.1 502", "HTTP/1.1 503"],
  ["the server answered 500", "the server answered 404"],
  ["Request failed with status code 500", "Request failed with status code 429"],
  ['{"statusCode": 401}', '{"statusCode": 403}'],
  ["500 from the shop", "404 from the shop"],
  ["the call failed (500)", "the call failed (404)"],
  ["shop: 401 Client Error", "shop: 404 Client Error"],
  ["the command exited with code 1", "the command exited with code 137"],
  ["SQLSTATE 23505", "SQLSTATE 40P01"],
  ["ORA-00942", "ORA-01017"],
  ["connect ECONNREFUSED 10.0.0.7:5432", "connect ECONNREFUSED 10.0.0.7:6379"],
  ["connect ECONNREFUSED", "connect ETIMEDOUT"],
  ["s3 is down", "ec2 is down"],
  ["column 'name' is missing", "column 'price' is missing"],
  ["Traceback:\n  File x\nKeyError", "Traceback:\n  File x\nValueError"],
  [
    `Traceback (most recent call last):\n${'  File "a.py", line 1\n'.repeat(40)}KeyError`,
    `Traceback (most recent call last):\n${'  File "a.py", line 1\n'.repeat(40)}OSError`,
  ],
  ["нет связи", "нет места"],
])("%j and %j stay apart", (a, b) => {
  expect(errorGroupOf(a)).not.toBe(errorGroupOf(b));
});

test("every error has a group, also an empty one", () => {
  for (const error of ["", "x".repeat(4096), "\0"]) expect(isErrorGroup(errorGroupOf(error))).toBe(true);
});
