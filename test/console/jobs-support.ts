import { onTestFinished } from "vitest";
import { createClient } from "../../client/index.js";
import { FULL_TOKEN } from "../support/secrets.js";
import { startConsole } from "./support.js";

/** A job that never fires by itself while a test runs. */
export const yearly = (id, more = {}) => ({ id, schedule: "@yearly", startAt: "2090-01-01T00:00:00Z", ...more });
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const see = (scope, text) => scope.getByText(text, { exact: true }).first().waitFor();

/** A sidecar on the real clock, a client that may write, and a browser in Berlin with the given role. */
export async function jobsConsole(role = "write") {
  const options = { at: null, role, timezoneId: "Europe/Berlin", locale: "en-US" };
  const { sidecar, page, allowErrors } = await startConsole(options);
  const client = createClient({ address: sidecar.address, token: FULL_TOKEN });
  onTestFinished(() => client.close());
  return { page, client, allowErrors, open: (path) => page.goto(path) };
}
