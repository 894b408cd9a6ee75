import { once } from "node:events";
import { constants, createServer } from "node:http2";
import { Code } from "@connectrpc/connect";
import { expect, onTestFinished, test } from "vitest";
import { createClient } from "../../client/index.js";
import { betweenReads } from "../support/http2.js";

const EMPTY_MESSAGE = Buffer.alloc(5);

/** A proxy's side of a call: it resets the first streams with these codes, and answers the rest with an empty message. */
async function clientOfProxy(resets) {
  const paths = [];
  const proxy = createServer().listen(0, "127.0.0.1");
  proxy.on("stream", (stream, headers) => {
    stream.on("error", () => {}).resume();
    // These are opened beside calls that follow each other closely.
    if (headers[":path"].endsWith("Stream")) return betweenReads(() => stream.close(constants.NGHTTP2_REFUSED_STREAM));
    const reset = resets[paths.push(headers[":path"]) - 1];
    if (reset !== undefined) return betweenReads(() => stream.close(reset));
    stream.respond({ "content-type": "application/grpc+proto" }, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" })).end(EMPTY_MESSAGE);
  });
  await once(proxy, "listening");
  const client = createClient({ address: `127.0.0.1:${proxy.address().port}` });
  onTestFinished(async () => {
    await client.close();
    proxy.close();
  });
  return { client, paths };
}

const CALLS = [
  ["arm", (client) => client.arm({ source: "s", claims: [{ id: "c", ttlSeconds: 1 }] })],
  ["cancel", (client) => client.cancel("s")],
];

test.each(CALLS)("%s is sent again when a proxy refuses its stream unread", async (_, call) => {
  const { client, paths } = await clientOfProxy([constants.NGHTTP2_REFUSED_STREAM]);
  await call(client);
  expect(paths).toHaveLength(2);
});

test.each(CALLS)("%s gives up on a proxy that refuses every stream", async (_, call) => {
  const { client, paths } = await clientOfProxy(new Array(9).fill(constants.NGHTTP2_REFUSED_STREAM));
  await expect(call(client)).rejects.toMatchObject({ code: Code.Unavailable });
  expect(paths).toHaveLength(3);
});

test.each(CALLS)("%s is not sent again after another reset, since it may have been run", async (_, call) => {
  const { client, paths } = await clientOfProxy([constants.NGHTTP2_INTERNAL_ERROR]);
  await expect(call(client)).rejects.toMatchObject({ code: Code.Unavailable });
  expect(paths).toHaveLength(1);
});
