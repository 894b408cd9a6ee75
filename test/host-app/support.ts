import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";
import { button } from "../console/jobs-support.js";
import { openPage } from "../console/support.js";
import { FULL_TOKEN, mountSecret } from "../support/secrets.js";
import { scratch } from "../support/sidecar.js";

const PASSWORDS = { writer: "pâte à choux", reader: "crumpet" };

/** The built example, on an embedded scheduler or in front of a secured `sidecar`, and a page that is not signed in. */
export async function startApp({ sidecar, ...contextOptions } = {}) {
  const { HOST_APP, PATH } = process.env;
  if (!HOST_APP) throw new Error("HOST_APP names no built copy of examples/host-app: run `.ci/run host-app`");
  const env = { PATH, PORT: "0", WRITER_PASSWORD: PASSWORDS.writer, READER_PASSWORD: PASSWORDS.reader };
  if (sidecar) {
    env.TOCSIN_ADDRESS = sidecar.address;
    env.TOCSIN_TOKEN_FILE = mountSecret({ token: FULL_TOKEN }).path("token");
  }
  const stdio = ["ignore", "pipe", "inherit"];
  const child = spawn(process.execPath, [join(HOST_APP, "server.js")], { cwd: scratch(), env, stdio });
  const closed = once(child, "close");
  onTestFinished(async () => {
    child.kill();
    expect(await closed).toEqual([0, null]);
  });
  const [line] = await Promise.race([once(createInterface({ input: child.stdout }), "line"), closed]);
  const url = String(line).replace("Listening on ", "");
  expect(url).toMatch(/^http:/);
  const { page, allowErrors } = await openPage(url, contextOptions);
  allowErrors(/status of 403/);

  /** Calls an RPC, such as `JobService/GetJob`, with the page's cookies. */
  const post = (rpc, data = {}, headers = {}) => page.request.post(`/api/tocsin/tocsin.v1.${rpc}`, { data, headers });
  const proof = { "tocsin-confirmation": encodeURIComponent(PASSWORDS.writer) };
  const call = async (rpc, data) => {
    const response = await post(rpc, data, proof);
    expect(response.status(), await response.text()).toBe(200);
    return response.json();
  };
  const signIn = async (account) => {
    await page.goto("/signIn");
    await page.getByLabel("Account").fill(account);
    await page.getByLabel("Password").fill(PASSWORDS[account]);
    await button(page, "Sign in").click();
    await button(page, `Sign out ${account}`).waitFor();
  };
  const passwordDialog = page.getByRole("dialog", { name: "Is it you?" });
  const confirm = async (password = PASSWORDS.writer) => {
    await passwordDialog.getByLabel("Password").fill(password);
    await button(passwordDialog, "Confirm").click();
  };
  const fires = async () => (await call("FireService/ListFires")).fires ?? [];
  return { url, page, allowErrors, post, proof, call, fires, signIn, passwordDialog, confirm };
}
