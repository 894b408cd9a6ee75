// Two replicas on a throw-away PostgreSQL, behind a load balancer that routes each call by itself, in the way that is
// hardest on a worker: its stream goes to one replica, and all its other calls to the other. It prints the addresses and
// then the path of each call, and clears up when its standard input ends.
import { once } from "node:events";
import { connect, constants, createServer } from "node:http2";
import { fileURLToPath } from "node:url";
import { startPostgres } from "../support/postgres.mjs";
import { startServerProcess } from "../support/server-process.mjs";

const COMMAND = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

async function startReplica(store) {
  const args = [COMMAND, "serve", "--listen", "127.0.0.1:0", "--store", store];
  const { readyLine } = await startServerProcess(process.execPath, args, /"msg":"listening"/);
  const url = new URL(JSON.parse(readyLine).url);
  return { address: url.host, session: connect(url) };
}

function forward(incoming, headers, { session }) {
  const outgoing = session.request(headers);
  let trailers = {};
  outgoing.on("trailers", (received) => {
    trailers = received;
  });
  outgoing.on("response", (response) => {
    if (incoming.destroyed) return;
    const isWhole = "grpc-status" in response;
    incoming.respond(response, { endStream: isWhole, waitForTrailers: !isWhole });
    if (!isWhole) outgoing.pipe(incoming).on("wantTrailers", () => incoming.sendTrailers(trailers));
  });
  // Any code but CANCEL has to wait for a turn: see `betweenReads` in test/support/http2.ts.
  outgoing.on("error", () => setImmediate(() => incoming.close(constants.NGHTTP2_INTERNAL_ERROR)));
  incoming.on("error", () => {}).on("close", () => outgoing.close(constants.NGHTTP2_CANCEL));
  incoming.pipe(outgoing);
}

const postgres = await startPostgres();
try {
  const [forStreams, forCalls] = await Promise.all([startReplica(postgres.url), startReplica(postgres.url)]);
  const balancer = createServer().listen(0, "127.0.0.1");
  balancer.on("stream", (stream, headers) => {
    const path = headers[":path"];
    console.log(path);
    forward(stream, headers, path.endsWith("/Subscribe") ? forStreams : forCalls);
  });
  await once(balancer, "listening");
  console.log(JSON.stringify({ balancer: `127.0.0.1:${balancer.address().port}`, replica: forCalls.address }));
  await once(process.stdin.resume(), "end");
} finally {
  await postgres.close();
}
// The replicas end with this process.
process.exit();
