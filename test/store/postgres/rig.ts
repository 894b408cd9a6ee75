import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";
import { noChanges } from "../../../server/engine/store.js";
import { openPostgresStore } from "../../../server/store/postgres/index.js";
import { startPostgres } from "../../support/postgres.mjs";

/** A store that is closed when the test ends, with the lines that it logs. */
export async function open(url, options = {}) {
  const log = [];
  const note = (fields, msg) => log.push({ ...fields, msg });
  const store = await openPostgresStore(url, { logger: { info: note, warn: note, error: note }, ...options });
  onTestFinished(() => store.close());
  return Object.assign(store, { log });
}

/** For a test that stops or configures its server. */
export async function ownServer(options) {
  const server = await startPostgres(options);
  onTestFinished(() => server.close());
  return server;
}

/** Resolves once `read` has run, in a transaction that stays open until `commit(changes)`. */
export async function hold(store, read) {
  let begin: (answer) => void;
  let proceed: (changes) => void;
  const begun = new Promise((resolve) => {
    begin = resolve;
  });
  const allowed = new Promise((resolve) => {
    proceed = resolve;
  });
  const committed = store.transact(async (transaction) => {
    begin(await read(transaction));
    return { ...noChanges(), ...(await allowed) };
  });
  onTestFinished(() => proceed({}));
  const answer = await Promise.race([begun, committed]);
  return {
    answer,
    commit(changes = {}) {
      proceed(changes);
      return committed;
    },
  };
}

function forgeProcessId(chunk) {
  const at = chunk.indexOf("K\0\0\0\x0c");
  if (at >= 0) chunk.writeInt32BE(-1, at + 5);
}

/**
 * A relay to the server that can `freeze`: connections then stay open for good, and carry nothing. With
 * `asPooler`, it greets each client with a process id that is not the server's.
 */
export async function relayTo(serverUrl, { asPooler = false } = {}) {
  const { hostname, port } = new URL(serverUrl);
  const sockets = new Set();
  let frozen = false;
  const relay = createServer({ allowHalfOpen: true }, (near) => {
    sockets.add(near.on("error", () => {}));
    if (frozen) return;
    const far = connect(Number(port || 5432), hostname).on("error", () => {});
    sockets.add(far);
    if (asPooler) far.on("data", forgeProcessId);
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  onTestFinished(() => {
    relay.close();
    for (const socket of sockets) socket.destroy();
  });
  return {
    url: Object.assign(new URL(serverUrl), { host: `127.0.0.1:${relay.address().port}` }).href,
    freeze() {
      frozen = true;
      for (const socket of sockets) socket.unpipe();
    },
    /** New connections work again. */
    thaw() {
      frozen = false;
    },
  };
}
