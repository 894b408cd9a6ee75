import { fileURLToPath } from "node:url";
import express from "express";
import { createClient, PermanentError, routeJobs } from "tocsin/client";
import { createHandler, createScheduler, toNodeListener } from "tocsin/server";
import { accountOf, isPasswordOf, signIn } from "./sign-in.js";

const { PORT = 3000, TOCSIN_ADDRESS, TOCSIN_TOKEN_FILE } = process.env;
const LOAVES_SOLD = new Map(Object.entries({ market: 212, station: 148, pier: 67 }));

/** What every job on the topic `jobs` does. */
function orderBread({ payload, attempt, dryRun }) {
  const shop = payload?.shop;
  if (!LOAVES_SOLD.has(shop)) throw new PermanentError("The job names no shop.");
  if (shop === "pier" && attempt === 1 && !dryRun) throw new PermanentError("The pier's till did not answer.");
  return { shop, loaves: LOAVES_SOLD.get(shop), ordered: !dryRun };
}

const handlers = { byTopic: { jobs: { handler: orderBread, dryRuns: true } } };
const tocsin = TOCSIN_ADDRESS
  ? createClient({ address: TOCSIN_ADDRESS, tokenFile: TOCSIN_TOKEN_FILE })
  : await createScheduler({ store: ".tocsin", trigger: routeJobs(handlers), topics: ["jobs"], dryRuns: true });
if (TOCSIN_ADDRESS) tocsin.subscribe(handlers);

// The list names what needs no password, since a save, a backfill, a retry and a lifted limit can each set a job off.
const HARMLESS = ["PauseJob", "PauseTopic", "SimulateJob", "ApplyJobs"];
// The screens make a dry run of these first, to show a count.
const PREVIEWED = ["RecoverFires", "BackfillJob"];

async function needsPassword(call) {
  if (!call.writes || HARMLESS.includes(call.method)) return false;
  return !(PREVIEWED.includes(call.method) && (await call.request()).dryRun);
}

async function authorize(request, call) {
  const account = accountOf(request.headers.get("cookie"));
  if (!account) return "public";
  if (account !== "writer") return "read";
  if ((await needsPassword(call)) && !isPasswordOf(account, call.confirmation)) {
    return { confirm: "This changes what the bakery orders. Enter your password to go on." };
  }
  return "write";
}

const built = fileURLToPath(new URL("dist", import.meta.url));
const app = express();
// In a frame, another site could trick a user into clicking.
app.use((_request, response, next) => {
  response.set("content-security-policy", "default-src 'self'; img-src data:; frame-ancestors 'none'");
  next();
});
app.use("/api/session", signIn);
app.use("/api/tocsin", toNodeListener(createHandler(tocsin, { basePath: "/api/tocsin", authorize })));
app.use(express.static(built));
app.get("/:screen", (_request, response) => response.sendFile("index.html", { root: built }));

const server = app.listen(PORT, "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => {
    server.close().closeAllConnections();
    void tocsin.close();
  });
}
