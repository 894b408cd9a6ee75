// Usage: npm run generate:clients [-- --output DIR]
// Generates the Python and Go clients from proto/. Needs python3 and go; the generators are installed once, in
// GENERATORS_CACHE (default: .cache/).
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { parseArgs } from "node:util";

// Generated code needs a runtime as new as its generator: raise pyproject.toml and go.mod with these.
const PYTHON_GENERATORS = ["grpcio-tools==1.75.1", "mypy-protobuf==5.1.0", "protobuf==6.33.0"];
const GO_GENERATORS = [
  "google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.11",
  "google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.1",
];
const PYTHON_ROOT = "client/python/src";
const PYTHON_OUTPUT = `${PYTHON_ROOT}/tocsin/v1`;
const GO_OUTPUT = "client/go/gen";

const { output } = parseArgs({ options: { output: { type: "string", default: "." } } }).values;
const pins = createHash("sha256")
  .update([...PYTHON_GENERATORS, ...GO_GENERATORS].join())
  .digest("hex");
const tools = resolve(process.env.GENERATORS_CACHE ?? ".cache", `generators-${pins.slice(0, 12)}`);
const bin = join(tools, "bin");
const env = { ...process.env, GOBIN: bin, PATH: `${bin}${delimiter}${process.env.PATH}` };

function run(command, ...args) {
  const { status, error } = spawnSync(command, args, { stdio: "inherit", env });
  if (error) console.error(`cannot run ${command} (${error.code}): install it and put it on the PATH`);
  if (status !== 0) process.exit(status ?? 1);
}

// Written last, so that an interrupted installation is done again.
const installed = join(tools, "installed");
if (!existsSync(installed)) {
  rmSync(tools, { recursive: true, force: true });
  run("python3", "-m", "venv", tools);
  run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", ...PYTHON_GENERATORS);
  for (const generator of GO_GENERATORS) run("go", "install", generator);
  writeFileSync(installed, "");
}

// The old code is replaced only once the new is whole.
const fresh = mkdtempSync(join(tools, "output-"));
process.on("exit", () => rmSync(fresh, { recursive: true }));
run("buf", "generate", "--template", "buf.gen.go.yaml", "--output", fresh);

// gRPC's Python plugin is compiled into grpcio-tools' own protoc, where buf cannot call it.
const protos = readdirSync("proto", { recursive: true }).filter((path) => path.endsWith(".proto"));
const pythonRoot = join(fresh, PYTHON_ROOT);
mkdirSync(pythonRoot, { recursive: true });
const outputs = ["python_out=", "grpc_python_out=", "mypy_out=quiet:", "mypy_grpc_out=quiet:"];
run("python", "-m", "grpc_tools.protoc", "-Iproto", ...outputs.map((flag) => `--${flag}${pythonRoot}`), ...protos);
writeFileSync(join(fresh, PYTHON_OUTPUT, "__init__.py"), "");

for (const folder of [PYTHON_OUTPUT, GO_OUTPUT]) {
  rmSync(join(output, folder), { recursive: true, force: true });
  cpSync(join(fresh, folder), join(output, folder), { recursive: true });
}
