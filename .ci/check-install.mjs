// Usage: node .ci/check-install.mjs SPEC FOLDER
// Installs the package into a new project, and uses its command and every export as that project would.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

const [spec, app] = process.argv.slice(2);
const { name, version, exports } = JSON.parse(readFileSync("package.json", "utf8"));
const tocsin = join(app, "node_modules/.bin/tocsin");
const write = (file, lines) => writeFileSync(join(app, file), `${lines.join("\n")}\n`);
const run = (command, ...args) => execFileSync(command, args, { cwd: app, stdio: "inherit" });
const outputOf = (...args) => execFileSync(tocsin, args, { cwd: app, encoding: "utf8" });

/** Every specifier that `exports` admits, with each `*` filled in from the installed files. */
function exportedSpecifiers() {
  const files = readdirSync(join(app, "node_modules", name), { recursive: true }).map((file) => `./${file}`);
  const subpaths = Object.entries(exports).flatMap(([subpath, target]) => {
    if (!subpath.includes("*")) return [subpath];
    const [prefix, suffix] = (target.default ?? target).split("*");
    const matches = files.filter((file) => file.startsWith(prefix) && file.endsWith(suffix));
    assert.notEqual(matches.length, 0, `the export ${subpath} matches no file`);
    return matches.map((file) => subpath.replace("*", file.slice(prefix.length, file.length - suffix.length)));
  });
  return subpaths.map((subpath) => name + subpath.slice(1));
}

function checkExports() {
  const specifiers = exportedSpecifiers().filter((specifier) => !specifier.endsWith(".css"));
  const modules = specifiers.filter((specifier) => !specifier.endsWith(".json"));
  const check = (load, specifier) =>
    `if (Object.keys(${load}("${specifier}")).length === 0) throw new Error("${specifier} exports nothing");`;
  write(
    "import.mjs",
    modules.map((specifier) => check("await import", specifier)),
  );
  write(
    "require.cjs",
    specifiers.map((specifier) => check("require", specifier)),
  );
  run(process.execPath, "import.mjs");
  run(process.execPath, "require.cjs");

  write(
    "types.mts",
    modules.map((specifier, index) => `export * as m${index} from "${specifier}";`),
  );
  write(
    "types.cts",
    modules.map((specifier, index) => `export import m${index} = require("${specifier}");`),
  );
  const compilerOptions = {
    module: "nodenext",
    target: "es2023",
    strict: true,
    noEmit: true,
    // Checking the declarations finds one that needs a package which only this repository has.
    skipLibCheck: false,
    types: ["node"],
  };
  write("tsconfig.json", [JSON.stringify({ compilerOptions, files: ["types.mts", "types.cts"] })]);
  run(resolve("node_modules/.bin/tsc"));
  console.log(`${specifiers.length} exports work by import, by require and under tsc`);
}

function checkPact() {
  const body = [
    'const publicKey = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";',
    'const signers = [{ publicKey, capabilities: [{ name: "coin.GAS" }] }];',
    'const place = { node: "http://127.0.0.1:1", network: "testnet06", chain: "1", sender: "ci", signers };',
    'const targets = { ci: { ...place, code: "1", maxFee: "0.01", maxPerDay: 1 } };',
    "const keyResolver = { listPublicKeys: () => [publicKey], sign: () => new Uint8Array() };",
    'createPactExecutor({ targets, keyResolver, journal: "journal" }).then((executor) => {',
    "  console.log(executor.declared[0].pact.journalId);",
    "  return executor.close();",
    "});",
  ];
  write("pact.mjs", [`import { createPactExecutor } from "${name}/pact";`, ...body]);
  write("pact.cjs", [`const { createPactExecutor } = require("${name}/pact");`, ...body]);
  const journalId = (file) => execFileSync(process.execPath, [file], { cwd: app, encoding: "utf8" });
  assert.match(journalId("pact.mjs"), /^[0-9a-f-]{36}\n$/);
  assert.equal(journalId("pact.cjs"), journalId("pact.mjs"));
  console.log("a Pact executor opens its journal by import and by require");
}

async function listeningUrl(server) {
  for await (const line of createInterface({ input: server.stderr })) {
    if (line.includes('"listening"')) return JSON.parse(line).url;
    console.error(line);
  }
  throw new Error("tocsin serve ended without listening");
}

async function checkCommand() {
  assert.equal(outputOf("--version"), `${version}\n`);
  assert.match(outputOf("next", "@yearly", "--after", "2030-06-01T00:00:00Z"), /2031-01-01T00:00:00Z/);
  const server = spawn(tocsin, ["serve", "--listen", "127.0.0.1:0"], { cwd: app, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(server, "exit");
  try {
    const address = await listeningUrl(server);
    write("bundle.json", [JSON.stringify({ source: "ci", claims: [{ id: "install", ttlSeconds: 3600 }] })]);
    assert.equal(JSON.parse(outputOf("arm", "bundle.json", "--json", "--address", address)).armedCount, 1);
  } finally {
    server.kill();
    await exited;
  }
  console.log("the command serves and arms");
}

mkdirSync(app);
write("package.json", [JSON.stringify({ name: "app", private: true })]);
run("npm", "install", "--engine-strict", spec, "@types/node@20");
assert(!existsSync(join(app, "node_modules/react")), "React is installed for a project that did not ask for it");
checkPact();
await checkCommand();
run("npm", "install", "react@19", "react-dom@19", "@types/react@19");
run(process.execPath, "--eval", `require.resolve("${name}/react/styles.css")`);
checkExports();
