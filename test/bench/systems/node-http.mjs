import assert from "node:assert/strict";
import { Agent, request } from "node:http";
import { startReceiver } from "../receiver.mjs";

/** Node's own client, with nothing stored. */
export async function open() {
  const receiver = await startReceiver();
  const { hostname, port } = new URL(receiver.url);
  const headers = { "content-type": "application/json" };
  const options = { hostname, port, headers, method: "POST", agent: new Agent({ keepAlive: true }) };
  async function post() {
    const status = await new Promise((resolve, reject) => {
      const onResponse = (response) => response.resume().on("end", () => resolve(response.statusCode));
      request(options, onResponse).on("error", reject).end("{}");
    });
    assert.equal(status, 200);
  }
  return { post, close: () => receiver.stop() };
}
