import { startServerProcess } from "../support/server-process.mjs";

export const REQUESTS_IN_FLIGHT = 64;

const SERVER = `
  const server = require("node:http").createServer((request, response) => request.resume().on("end", () => response.end()));
  server.listen(0, "127.0.0.1", () => console.log("http://127.0.0.1:" + server.address().port));`;

/** An HTTP server in a process of its own, which answers every request with 200. */
export async function startReceiver() {
  const { readyLine: url, stop } = await startServerProcess(process.execPath, ["-e", SERVER], /^http:/);
  return { url, stop };
}
