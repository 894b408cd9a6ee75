import { expect, test } from "vitest";
import {
  FULL_TOKEN,
  MUTUAL_TLS_FLAGS,
  mountSecret,
  pemPath,
  READ_TOKEN,
  startSecuredSidecar,
} from "../support/secrets.js";
import { deadAddress, startTocsin, tempFile, tocsin } from "./command.js";

const failed = (code, text) => ({ code, stdout: "", stderr: expect.stringContaining(text) });

test("the command takes a token and certificates, and says which is missing", async () => {
  const { url, port } = await startSecuredSidecar({ flags: MUTUAL_TLS_FLAGS });
  const ca = ["--address", url, "--tls-ca", pemPath("ca.crt")];
  const tls = [...ca, "--tls-client-cert", pemPath("client.crt"), "--tls-client-key", pemPath("client.key")];
  const asReader = { env: { TOCSIN_TOKEN: READ_TOKEN } };
  expect((await tocsin(["tick", ...tls, "--token-file", tempFile("t", FULL_TOKEN)], asReader)).code).toBe(0);
  expect((await tocsin(["status", ...tls], asReader)).code).toBe(0);
  expect(await tocsin(["tick", ...tls], asReader)).toEqual(failed(1, "a read token cannot call Tick"));
  expect(await tocsin(["status", ...tls])).toEqual(failed(1, "--token-file or TOCSIN_TOKEN"));
  expect(await tocsin(["status", ...ca])).toEqual(failed(3, "--tls-client-cert"));
  expect(await tocsin(["status", "--address", `127.0.0.1:${port}`])).toEqual(failed(3, "https://"));
}, 60_000);

test.each(["--token-file", "--tls-ca"])("a bad %s is named", async (flag) => {
  const result = await tocsin(["status", "--address", deadAddress(), flag, "s3cret"]);
  expect(result).toEqual(failed(2, `error: ${flag}: cannot be read`));
  expect(result.stderr).not.toContain("s3cret");
});

test("tail goes on through a rotation", async () => {
  const { address, rotate } = await startSecuredSidecar();
  const secret = mountSecret({ token: READ_TOKEN });
  const tail = startTocsin(["tail", "--address", address], { env: { TOCSIN_TOKEN_FILE: secret.path("token") } });
  await tail.printed("stderr", /Watching/);
  await rotate({ full: FULL_TOKEN, read: "new" });
  await tail.printed("stderr", /revoked/);
  secret.swap({ token: "new" });
  expect(await tail.printed("stderr", /Watching.*Watching/s)).not.toContain("s3cret");
});
